"""Change several files of the user's at once: write the new ones aside, then swap them in by renames.

A failure undoes every rename. An old file is deleted only after all new ones are in place.
"""

import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex

from loopbox.base.tree import LINK, Blob, Tree, git_mode, parents, remove_tree
from loopbox.workspaces.store.layers import Edits
from loopbox.workspaces.store.objects import folders_of, read_loose


def swap_in(tree: Tree, root: Path, edits: Edits, store: Path) -> None:
    """`tree` is open at `root`, and `store` holds the new content."""
    aside = root / f".loopbox-apply-{token_hex(4)}"
    aside.mkdir(mode=0o700)
    statuses = {path: tree.status(path) for path in edits}
    with ExitStack() as undo:
        undo.callback(aside.rmdir)
        for number, (path, entry) in enumerate(edits.items()):
            if entry:
                undo.callback((aside / f"new-{number}").unlink, missing_ok=True)
                _stage(aside / f"new-{number}", read_loose(store, entry), statuses[path])
        # Deepest first, so that a folder which gives way to a file is empty by its turn.
        for number, path in reversed(list(enumerate(edits))):
            if statuses[path]:
                _rename(root / path, aside / f"old-{number}", undo)
        for number, (path, entry) in enumerate(edits.items()):
            if entry:
                _make_parents(root, path, undo)
                _rename(aside / f"new-{number}", root / path, undo)
        undo.pop_all()
    remove_tree(aside)
    for emptied in sorted(folders_of(path for path, entry in edits.items() if not entry), reverse=True):
        if tree.status(emptied):
            with suppress(OSError):
                (root / emptied).rmdir()


def _stage(path: Path, blob: Blob, old: os.stat_result | None) -> None:
    """A changed file keeps its owner and permissions. A new one follows the umask."""
    if blob.mode == LINK:
        os.symlink(blob.read(), path)
        return
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if blob.mode & 0o100 else 0o666), "wb") as file:
        file.writelines(blob.chunks)
    if old and stat.S_ISREG(old.st_mode):
        bits = old.st_mode & 0o777
        if git_mode(old) != blob.mode:
            bits = bits | (bits & 0o444) >> 2 if blob.mode & 0o100 else bits & 0o666
        path.chmod(bits)
        with suppress(PermissionError):
            os.chown(path, old.st_uid, old.st_gid)


def _rename(old: Path, new: Path, undo: ExitStack) -> None:
    if os.path.lexists(new):  # Two names that differ only in case, on a disk that takes them as one.
        raise FileExistsError(f"{new} is in the way")
    old.rename(new)
    undo.callback(new.rename, old)


def _make_parents(root: Path, path: str, undo: ExitStack) -> None:
    for folder in sorted(parents(path)):
        if (root / folder).is_symlink() or not (root / folder).is_dir():
            (root / folder).mkdir()
            undo.callback((root / folder).rmdir)
