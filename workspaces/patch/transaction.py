"""Change several of the user's files at once: all of them, or none.

The new files, and copies of those they replace, are first written to a staging folder in the checkout. A journal there
then lists the swaps. Each swap is one rename, so no file is ever absent or half written, and the staging folder shows
which swaps were made. Signals wait until the last one. After a failure or a kill, the swaps are taken back.
"""

import fcntl
import json
import os
import signal
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import LINK, Blob, Tree, git_mode, parents, remove_tree
from loopbox.workspaces.ignore import git_can_hold
from loopbox.workspaces.store.objects import TreeEntry, folders_of, hash_blob

from . import listed
from .merge import Conflict

STAGING = ".loopbox-apply"
_JOURNAL = "journal.json"
_LOCK_TIMEOUT = 60
"""Seconds to wait for another apply."""


@dataclass(frozen=True)
class Swap:
    """None is an absent file."""

    path: str
    before: TreeEntry | None
    after: TreeEntry | None
    status: os.stat_result | None = None
    """Of what was at `path` when `before` was read."""
    bits: int | None = None
    """For an undo: the permissions that `after` had."""


@dataclass(frozen=True)
class Transaction:
    folder: Path

    @property
    def unsettled(self) -> bool:
        """Whether some swaps failed and could not be taken back. The journal then stays, for the next apply to mend."""
        return os.path.lexists(self.folder / STAGING / _JOURNAL)

    def commit(self, swaps: Sequence[Swap], read: Callable[[TreeEntry], Blob], deadline: Deadline) -> None:
        if not swaps:
            return
        with Tree(self.folder) as tree, ExitStack() as stack:
            os.mkdir(STAGING, 0o700, dir_fd=tree.at(""))
            try:
                journal = _Journal.begin(tree, stack.enter_context(_staging_of(tree)), swaps, read, deadline)
                stack.enter_context(_signals_held())
                try:
                    journal.carry_out()
                finally:
                    journal.settle()
            finally:
                if not self.unsettled:
                    remove_tree(self.folder / STAGING)


@contextmanager
def transaction(folder: Path, deadline: Deadline, mended: Callable[[], None] = lambda: None) -> Iterator[Transaction]:
    """Keep other applies out of `folder`, and take back what a killed one left half done, which `mended` is told of."""
    with _locked(folder, deadline):
        with Tree(folder) as tree, _signals_held():
            if status := tree.status(STAGING):
                if not stat.S_ISDIR(status.st_mode):
                    raise _not_ours(folder)
                if tree.status(f"{STAGING}/{_JOURNAL}"):
                    with _staging_of(tree) as staging:
                        if _Journal.load(tree, staging, folder).settle():
                            mended()
                remove_tree(folder / STAGING)
        yield Transaction(folder)


@contextmanager
def _locked(folder: Path, deadline: Deadline) -> Iterator[None]:
    """The folders themselves are locked, which leaves no file behind and works across users.

    The folders above get a shared lock. So applies to a folder and to its subfolder take turns, and siblings need not.
    """
    timeout = Deadline(_LOCK_TIMEOUT)
    with ExitStack() as stack:
        for place in (*(above for above in reversed(folder.parents) if os.access(above, os.R_OK)), folder):
            descriptor = os.open(place, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_NB | (fcntl.LOCK_EX if place == folder else fcntl.LOCK_SH))
                    break
                if timeout.over:
                    raise Conflict(f"Another apply holds a lock on {place}. Try again when it has ended.", kind="busy")
                deadline.sleep(POLL)
        yield


@contextmanager
def _signals_held() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _staging_of(tree: Tree) -> Iterator[int]:
    descriptor = os.dup(tree.at(STAGING))
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _not_ours(folder: Path) -> InputError:
    return InputError(f"{folder / STAGING} is not as `apply` left it. Move it out of the way, and apply again.")


@dataclass(frozen=True)
class _Journal:
    """In staging, swap N has its new file as `new-N`, and as `old-N` the file that it replaces or has removed."""

    tree: Tree
    staging: int
    swaps: Sequence[Swap]
    new_folders: Sequence[str]

    @classmethod
    def begin(
        cls, tree: Tree, staging: int, swaps: Sequence[Swap], read: Callable[[TreeEntry], Blob], deadline: Deadline
    ) -> "_Journal":
        """Stage every file, and then write the journal. None of the user's files changes yet."""
        owner = os.fstat(tree.at(""))
        _write(staging, ".gitignore", Blob.of(b"*\n"), None, owner)
        # Removals come last, so that a moved file always has a name. Those that make room for a new file cannot.
        added = {swap.path for swap in swaps if swap.after}
        needed = folders_of(added)

        def turn(swap: Swap) -> int:
            return 1 if swap.after else 0 if swap.path in needed or not added.isdisjoint(parents(swap.path)) else 2

        swaps = sorted(swaps, key=turn)
        for number, swap in enumerate(swaps):
            deadline.check()
            if swap.after:
                _write(staging, f"new-{number}", read(swap.after), swap.status, owner, swap.bits)
            if swap.after and swap.before and swap.status:
                _write(staging, f"old-{number}", read(swap.before), swap.status, owner)
                times = swap.status.st_atime_ns, swap.status.st_mtime_ns
                os.utime(f"old-{number}", ns=times, dir_fd=staging, follow_symlinks=False)
        new_folders = sorted(path for path in needed if not _is_folder(tree, path))
        rows = [(swap.path, swap.before, swap.after) for swap in swaps]
        _write(staging, "draft", Blob.of(json.dumps([rows, new_folders]).encode()), None, owner)
        _give(".", staging, owner)
        os.rename("draft", _JOURNAL, src_dir_fd=staging, dst_dir_fd=staging)
        return cls(tree, staging, swaps, new_folders)

    @classmethod
    def load(cls, tree: Tree, staging: int, folder: Path) -> "_Journal":
        """A journal may have come with a clone, so it may name only the paths that a patch may."""
        try:
            rows, new_folders = json.loads(tree.read(f"{STAGING}/{_JOURNAL}", 1 << 30) or b"")
            swaps = [
                Swap(path, before and TreeEntry(*before), after and TreeEntry(*after)) for path, before, after in rows
            ]
            if all(map(git_can_hold, (*(swap.path for swap in swaps), *new_folders))):
                return cls(tree, staging, swaps, new_folders)
        except (ValueError, TypeError, AttributeError, RecursionError):
            pass
        raise _not_ours(folder)

    def carry_out(self) -> None:
        for number, swap in enumerate(self.swaps):
            if _mark(self.tree.status(swap.path)) != _mark(swap.status):
                message = f"{listed([swap.path])} changed while the patch went in. Nothing was changed. Apply again."
                raise Conflict(message, [swap.path], "busy")
            if swap.after:
                self._put(f"new-{number}", swap.path)
            else:
                folder, _, name = swap.path.rpartition("/")
                os.rename(name, f"old-{number}", src_dir_fd=self.tree.at(folder), dst_dir_fd=self.staging)

    def settle(self) -> bool:
        """Keep the swaps if all were made, and otherwise take them back. Returns whether any was taken back.

        It may be killed and run again. A file that the user has changed since its swap stays as it is.
        """
        staged = set(os.listdir(self.staging))
        made = [
            number
            for number, swap in enumerate(self.swaps)
            if (f"new-{number}" not in staged if swap.after else f"old-{number}" in staged)
        ]
        whole = len(made) == len(self.swaps)
        if whole:
            self._remove_if_empty(folders_of(swap.path for swap in self.swaps if not swap.after))
        else:
            for number in reversed(made):
                self._take_back(number, staged)
            self._remove_if_empty(self.new_folders)
        os.unlink(_JOURNAL, dir_fd=self.staging)
        return bool(made) and not whole

    def _take_back(self, number: int, staged: set[str]) -> None:
        swap = self.swaps[number]
        if entry_at(self.tree, swap.path, Deadline()) != swap.after:
            return
        if f"old-{number}" in staged:
            self._put(f"old-{number}", swap.path)
        elif not swap.before:
            folder, _, name = swap.path.rpartition("/")
            os.unlink(name, dir_fd=self.tree.at(folder))

    def _put(self, staged: str, path: str) -> None:
        for above in sorted(parents(path)):
            if not _is_folder(self.tree, above):
                folder, _, name = above.rpartition("/")
                os.mkdir(name, dir_fd=self.tree.at(folder))
                _give(name, self.tree.at(folder), os.fstat(self.tree.at(folder)))
        self._remove_if_empty(self._folders_at(path))
        folder, _, name = path.rpartition("/")
        os.rename(staged, name, src_dir_fd=self.staging, dst_dir_fd=self.tree.at(folder))

    def _folders_at(self, path: str) -> list[str]:
        if not _is_folder(self.tree, path):
            return []
        return [path, *(below for inner in self.tree.list(path) for below in self._folders_at(inner))]

    def _remove_if_empty(self, folders: Iterable[str]) -> None:
        for path in sorted(folders, reverse=True):
            folder, _, name = path.rpartition("/")
            with suppress(OSError):
                os.rmdir(name, dir_fd=self.tree.at(folder))


def entry_at(tree: Tree, path: str, deadline: Deadline) -> TreeEntry | None:
    with tree.blob(path) as blob:
        return TreeEntry(blob.mode, hash_blob(blob, deadline)) if blob else None


def _is_folder(tree: Tree, path: str) -> bool:
    return bool((status := tree.status(path)) and stat.S_ISDIR(status.st_mode))


def _mark(status: os.stat_result | None) -> tuple[int, ...] | None:
    """Changes when a file is written. Its ctime would also change when a hard link to it is replaced."""
    return (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns) if status and git_mode(status) else None


def _write(
    staging: int, name: str, blob: Blob, old: os.stat_result | None, owner: os.stat_result, bits: int | None = None
) -> None:
    """A changed file keeps the owner and permissions of `old`. A new one gets `bits`, or follows the umask."""
    if blob.mode == LINK:
        os.symlink(blob.read(), name, dir_fd=staging)
        _give(name, staging, owner)
        return
    is_program, flags = blob.mode & 0o100, os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(name, flags, 0o777 if is_program else 0o666, dir_fd=staging), "wb") as file:
        file.writelines(blob.chunks)
        if old and stat.S_ISREG(old.st_mode):
            if git_mode(old) == blob.mode:
                bits = old.st_mode
            elif bits is None:  # Whoever may read a program may run it.
                bits = old.st_mode | (old.st_mode & 0o444) >> 2 if is_program else old.st_mode & 0o666
            with suppress(PermissionError):
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
        else:
            _give(name, staging, owner)
        if bits is not None:
            os.fchmod(file.fileno(), bits & 0o777)


def _give(name: str, parent: int, owner: os.stat_result) -> None:
    """What root makes in another user's folder belongs to that user."""
    if os.geteuid() == 0 != owner.st_uid:
        with suppress(PermissionError):
            os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent, follow_symlinks=False)
