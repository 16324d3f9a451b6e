"""Removing copies. A large one takes seconds that nobody should wait for, so a process of its own does that.

The copy is first moved to `trash/` in loopbox's home. Whatever a kill leaves there goes with the next, or with `gc`.
"""

import os
import subprocess
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

from . import folders
from .deadline import Deadline, in_background
from .tree import entries, remove_copy

_LARGE = 5000
"""Entries."""
_MOST_WAITING = 4
"""Past this many, a batch would fill the disk faster than it is freed."""


def trash_folder() -> Path:
    return folders.home() / "trash"


def throw_away(path: Path) -> None:
    """Nothing is at `path` afterwards. No box may be open on it."""
    with suppress(OSError):  # It may lie on another disk.
        if any(islice(entries(path), _LARGE, None)):
            trash_folder().mkdir(exist_ok=True, mode=0o700)
            if len(list(trash_folder().iterdir())) < _MOST_WAITING:
                path.rename(trash_folder() / os.urandom(8).hex())
            null = subprocess.DEVNULL
            command = [sys.executable, "-P", "-m", __name__, str(trash_folder())]
            in_background(
                subprocess.Popen(command, cwd="/", start_new_session=True, stdin=null, stdout=null, stderr=null).wait
            )
    remove_copy(path)


def empty(trash: Path) -> None:
    with folders.locked(trash.with_suffix(".lock"), Deadline()):
        for path in trash.glob("*"):
            with suppress(OSError):
                remove_copy(path)


if __name__ == "__main__":
    os.nice(19)
    empty(Path(sys.argv[1]))
