"""The parts of the cache that hold a user's code or secrets."""

from pathlib import Path

from . import folders


def private_cache(name: str) -> Path:
    """A folder in the cache that only its owner can enter, whoever made it and under whichever umask."""
    folder = folders.cache() / name
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder
