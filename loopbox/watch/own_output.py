"""The files that a watch's own output ends up in. In the watched folder, each line there would start another run."""

import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def output_files() -> tuple[Path, ...]:
    """As with `> watch.log` or nohup. On Linux also at the end of a pipeline, as with `| tee watch.log`."""
    names = _found_in_proc()
    if sys.platform == "darwin":
        for descriptor in (1, 2):
            with suppress(OSError):
                names.add(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")))
    return tuple(Path(name) for name in names if os.path.isfile(name))


def _found_in_proc() -> set[str]:
    waiting, targets = [Path("/proc/self/fd/1"), Path("/proc/self/fd/2")], set[str]()
    while waiting:
        if (target := _target(waiting.pop())) in targets:
            continue
        targets.add(target)
        if target.startswith("pipe:"):
            waiting += _written_by_readers_of(target)
    return targets


def _written_by_readers_of(pipe: str) -> Iterator[Path]:
    """A descriptor's link in /proc is writable if the file is open for writing."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # The process has ended, or is another user's.
            if os.readlink(process / "fd/0") == pipe:
                yield from [link for link in (process / "fd").iterdir() if link.lstat().st_mode & stat.S_IWUSR]


def _target(descriptor: Path) -> str:
    with suppress(OSError):
        return os.readlink(descriptor)
    return ""
