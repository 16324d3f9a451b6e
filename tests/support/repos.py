import os
import subprocess
from pathlib import Path

IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")


def git(repo, *args):
    done = subprocess.run(["git", *IDENTITY, "-C", str(repo), *args], capture_output=True, check=True)
    return done.stdout.decode(errors="surrogateescape")


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def make_repo(folder, files):
    """A git repository with `files` in one commit on main."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_files(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Start")
    return Path(folder)


def fingerprint(folder):
    """Every entry under `folder`, .git included, with its mode and bytes."""
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None,
        )
        for path in Path(folder).rglob("*")
    }
