"""Make a host folder ready for a box. No link in it is followed, and no file's bytes change."""

import os
import time
from contextlib import suppress
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError

from .identity import Identity


def prepare(folder: Path, owner: Identity | None, deadline: Deadline, *, mixed: bool = False) -> None:
    """Give every entry to `owner`, if there is one, and see that no bytecode can pass for a newer source.

    If they own the top folder, they are taken to own all of it. `mixed` says otherwise: set-up can give files away.
    """
    newest = 0.0
    try:
        top = folder.stat()
        # The top folder changes hands last, and `Tree` gives what it writes to the top's owner.
        if owner == Identity(top.st_uid, top.st_gid) and not mixed:
            owner = None
        for path, folders, files, descriptor in os.fwalk(os.path.realpath(folder)):
            deadline.check()
            if owner:
                for name in (*folders, *files):
                    _give(name, descriptor, owner)
            if os.path.basename(path) == "__pycache__":
                newest = max([newest, *(_outdate(name, descriptor) for name in files)])
        if owner:
            os.chown(folder, owner.uid, owner.gid)
    except (OSError, RecursionError) as error:
        raise SandboxError(f"Could not prepare {folder} for the box: {error}") from error
    # An edit in the very second in which the bytecode was written would leave the source's stamp as it is.
    if 0 < (wait := int(newest) + 1.02 - time.time()) < 2:
        deadline.sleep(wait)


def _give(name: str, folder: int, owner: Identity) -> None:
    with suppress(FileNotFoundError):
        found = os.lstat(name, dir_fd=folder)
        if (found.st_uid, found.st_gid) != (owner.uid, owner.gid):
            os.chown(name, owner.uid, owner.gid, dir_fd=folder, follow_symlinks=False)


def _outdate(bytecode: str, folder: int) -> float:
    """Python compares whole seconds, so move a source that changed just after it was compiled out of that second.

    Returns when the bytecode was written.
    """
    source = f"../{bytecode.partition('.')[0]}.py"
    with suppress(OSError):
        compiled, edited = (os.lstat(name, dir_fd=folder).st_mtime for name in (bytecode, source))
        if int(compiled) == int(edited) and compiled <= edited:
            os.utime(source, (edited - 2, edited - 2), dir_fd=folder, follow_symlinks=False)
        return compiled
    return 0.0
