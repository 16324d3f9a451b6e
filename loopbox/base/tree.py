"""Read, write and remove in a folder that somebody else may be changing.

Every step below the root opens one name, relative to a folder that is already open, and refuses a link. So no
swap, however well timed, leads outside. Special files are never read.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120000
CHUNK = 4 << 20

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.EINVAL, errno.ENAMETOOLONG)
_NO_NAMES = frozenset({"", ".", ".."})
_REMOVERS = 4


Owner = tuple[int, int]
"""A uid and a gid."""


class Shrank(OSError):
    """A large file got shorter while it was read."""


class Blob(NamedTuple):
    """A file's bytes or a link's target, to be read once. The chunks add up to `size`."""

    mode: int
    size: int
    chunks: Iterable[bytes]

    @classmethod
    def of(cls, data: bytes, mode: int = FILE) -> Self:
        return cls(mode, len(data), (data,))

    @classmethod
    def from_file(cls, file: IO[bytes], size: int, mode: int) -> Self:
        return cls.of(file.read(size), mode) if size <= CHUNK else cls(mode, size, _chunks(file, size))

    def read(self) -> bytes:
        return b"".join(self.chunks)


def _chunks(file: IO[bytes], left: int) -> Iterator[bytes]:
    while left:
        if not (chunk := file.read(min(left, CHUNK))):
            raise Shrank(errno.EAGAIN, "it changed while it was read")
        left -= len(chunk)
        yield chunk


def git_mode(status: os.stat_result) -> int:
    """0 for what git cannot hold as a blob: a folder or a special file."""
    if stat.S_ISREG(status.st_mode):
        return PROGRAM if status.st_mode & stat.S_IXUSR else FILE
    return LINK if stat.S_ISLNK(status.st_mode) else 0


def parents(path: str) -> Iterator[str]:
    """The folders above `path`, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def stays_inside(path: str) -> bool:
    return "\0" not in path and _NO_NAMES.isdisjoint(path.split("/"))


class Tree:
    """An open folder, for one thread. With `unlock`, its owner gets back read permission that was taken away.

    What root writes into another user's tree belongs to that user.
    """

    def __init__(self, root: Path, *, unlock: bool = False) -> None:
        self._unlock = unlock
        self._root = self._open(os.path.realpath(root), _FOLDER, None)
        self._folder, self._descriptor = "", os.dup(self._root)
        top = os.fstat(self._root)
        self.owner = (top.st_uid, top.st_gid) if os.geteuid() == 0 != top.st_uid else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        os.close(self._descriptor)
        os.close(self._root)

    def list(self, folder: str) -> dict[str, os.stat_result]:
        """What is in a folder, by path. Nothing, if it is no folder any more."""
        found, lead = {}, folder + "/" if folder else ""
        with _unless_absent():
            descriptor = self.at(folder)
            for name in sorted(os.listdir(descriptor)):
                try:
                    found[lead + name] = os.lstat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    continue
        return found

    def status(self, path: str) -> os.stat_result | None:
        folder, _, name = path.rpartition("/")
        with _unless_absent():
            return os.lstat(name, dir_fd=self.at(folder))
        return None

    @contextmanager
    def blob(self, path: str) -> Iterator[Blob | None]:
        """None unless a file or a link is there."""
        folder, _, name = path.rpartition("/")
        link = descriptor = None
        with _unless_absent():
            mode = git_mode(os.lstat(name, dir_fd=self.at(folder)))
            if mode == LINK:
                link = Blob.of(os.fsencode(os.readlink(name, dir_fd=self.at(folder))), LINK)
            elif mode:
                descriptor = self._open(name, _READ, self.at(folder))
        if descriptor is None:
            yield link
            return
        try:
            status = os.fstat(descriptor)
            if not git_mode(status):
                yield None
            elif status.st_size <= CHUNK and len(data := os.pread(descriptor, status.st_size, 0)) == status.st_size:
                yield Blob.of(data, git_mode(status))
            else:
                with open(descriptor, "rb", closefd=False) as file:
                    yield Blob.from_file(file, status.st_size, git_mode(status))
        finally:
            os.close(descriptor)

    def read(self, path: str, limit: int) -> bytes | None:
        """None unless a regular file of at most `limit` bytes is there."""
        with suppress(Shrank), self.blob(path) as blob:
            return blob.read() if blob and blob.mode != LINK and blob.size <= limit else None
        return None

    def peek(self, path: str) -> bytes | None:
        """The start of a regular file. None if there is none that can be read."""
        with suppress(OSError), self.blob(path) as blob:
            return next(iter(blob.chunks)) if blob and blob.mode != LINK else None
        return None

    def write(self, path: str, blob: Blob, mtime: float | None = None) -> os.stat_result:
        """Make a new file in the place of whatever is at `path`, or in the way of it."""
        folder, _, name = path.rpartition("/")
        parent = self._descriptor if folder == self._folder else self.at(folder, make=True)
        create = _create_link if blob.mode == LINK else _create_file
        try:
            return create(parent, name, blob, mtime, self.owner)
        except FileExistsError:
            _remove(parent, name)
            return create(parent, name, blob, mtime, self.owner)

    def renew(self, folder: str) -> None:
        """Move all that a folder holds into a new one of its name, which has none of the old one's attributes."""
        above, _, name = folder.rpartition("/")
        spare = os.urandom(8).hex()
        with _closing(os.dup(self.at(folder))) as old:
            parent, status = self.at(above), os.fstat(old)
            with _closing(_make_folder(parent, spare, (status.st_uid, status.st_gid))) as new:
                for inner in os.listdir(old):
                    os.rename(inner, inner, src_dir_fd=old, dst_dir_fd=new)
            os.rename(spare, name, src_dir_fd=parent, dst_dir_fd=parent)

    def remove(self, path: str) -> None:
        """Remove whatever is at `path`, if anything."""
        folder, _, name = path.rpartition("/")
        with _unless_absent():
            _remove(self.at(folder), name)

    def at(self, folder: str, *, make: bool = False) -> int:
        """A descriptor of `folder`, good until the next call."""
        if folder == self._folder:
            return self._descriptor
        if not folder.startswith(self._folder + "/"):
            self._move("", os.dup(self._root))
        for name in filter(None, folder[len(self._folder) :].split("/")):
            try:
                descriptor = self._open(name, _FOLDER, self._descriptor)
            except OSError as error:
                if not make or error.errno not in _ABSENT:
                    raise
                descriptor = _make_folder(self._descriptor, name, self.owner)
            self._move(f"{self._folder}/{name}" if self._folder else name, descriptor)
        return self._descriptor

    def _move(self, folder: str, descriptor: int) -> None:
        os.close(self._descriptor)
        self._folder, self._descriptor = folder, descriptor

    def _open(self, name: str, flags: int, parent: int | None) -> int:
        return _open_locked(name, flags, parent, 0o500) if self._unlock else os.open(name, flags, dir_fd=parent)


class _unless_absent:
    """A class, since it is entered for every file, and a generator takes five times as long."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return isinstance(error, OSError) and error.errno in _ABSENT


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _open_locked(name: str, flags: int, parent: int | None, needed: int) -> int:
    mode = os.lstat(name, dir_fd=parent).st_mode
    needed = needed if stat.S_ISDIR(mode) else stat.S_IRUSR
    if mode & needed != needed:
        # Python raises the last two where the name has become a link.
        with suppress(PermissionError, NotImplementedError, ValueError):
            os.chmod(name, stat.S_IMODE(mode) | needed, dir_fd=parent, follow_symlinks=False)
    return os.open(name, flags, dir_fd=parent)


def _make_folder(parent: int, name: str, owner: Owner | None) -> int:
    try:
        os.mkdir(name, dir_fd=parent)
    except FileExistsError:
        if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):  # Another writer may have made it just now.
            os.unlink(name, dir_fd=parent)
            os.mkdir(name, dir_fd=parent)
    descriptor = os.open(name, _FOLDER, dir_fd=parent)
    os.fchmod(descriptor, 0o755)  # Whatever the umask: a box may run under another uid.
    if owner:
        os.fchown(descriptor, *owner)
    return descriptor


def _create_link(parent: int, name: str, blob: Blob, mtime: float | None, owner: Owner | None) -> os.stat_result:
    os.symlink(blob.read(), name, dir_fd=parent)
    if owner:
        os.chown(name, *owner, dir_fd=parent, follow_symlinks=False)
    if mtime is not None:
        os.utime(name, (mtime, mtime), dir_fd=parent, follow_symlinks=False)
    return os.lstat(name, dir_fd=parent)


def _create_file(parent: int, name: str, blob: Blob, mtime: float | None, owner: Owner | None) -> os.stat_result:
    bits = blob.mode & 0o777
    descriptor = os.open(name, _CREATE, bits, dir_fd=parent)
    try:
        for chunk in blob.chunks:
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
        if mtime is not None:
            os.utime(descriptor, (mtime, mtime))
        status = os.fstat(descriptor)
        if owner and owner != (status.st_uid, status.st_gid):
            os.fchown(descriptor, *owner)
        elif status.st_mode & 0o777 == bits:
            return status
        os.fchmod(descriptor, bits)
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def read_inside(root: Path, relative: str | Path, limit: int) -> bytes | None:
    """A regular file of at most `limit` bytes, reached without a link. None for anything else."""
    path = Path(relative).as_posix()
    with suppress(OSError), Tree(root) as tree:
        return tree.read(path, limit) if stays_inside(path) else None
    return None


def write_inside(root: Path, relative: str | Path, data: bytes, mode: int = FILE) -> None:
    """Links in the way are replaced, never followed. `mode` is a git mode, or permission bits."""
    path = Path(relative).as_posix()
    if not stays_inside(path):
        raise ValueError(f"{path!r} is not a path inside a folder")
    with Tree(root) as tree:
        tree.write(path, Blob.of(data, mode))


def remove_tree(path: Path) -> None:
    """Remove whatever is at `path`, if anything."""
    _remove(None, str(path))


def remove_copy(path: Path) -> None:
    """The same, but quicker for a tree of many folders: removing mostly waits for the disk, so threads share it."""

    def remove(folders: list[str]) -> None:
        with suppress(OSError), Tree(path, unlock=True) as tree:
            for folder in folders:
                tree.remove(folder)

    folders = [""]
    with suppress(OSError), Tree(path, unlock=True) as tree:
        while not path.is_symlink() and 0 < len(folders) < 8 * _REMOVERS:
            folders = [inner for one in folders for inner, kind in tree.list(one).items() if stat.S_ISDIR(kind.st_mode)]
    if len(folders) > 1:
        with ThreadPoolExecutor(_REMOVERS) as pool:
            list(pool.map(remove, (folders[start::_REMOVERS] for start in range(_REMOVERS))))
    remove_tree(path)


def tree_size(path: Path) -> int:
    """Bytes on disk, as far as they can be seen. A file with several names counts once."""
    total, seen = 0, set()
    for status in statuses(path):
        if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
            if status.st_ino in seen:
                continue
            seen.add(status.st_ino)
        total += status.st_blocks * 512
    return total


def statuses(path: Path) -> Iterator[os.stat_result]:
    """Of all that lies at `path`, as far as it can be seen."""
    with suppress(OSError):
        for folder, name, _ in _bottom_up(None, str(path), unlock=False):
            with _unless_absent():
                yield os.lstat(name, dir_fd=folder)


def entries(path: Path) -> Iterator[str]:
    """The same, but only their names."""
    with suppress(OSError):
        yield from (name for _, name, _ in _bottom_up(None, str(path), unlock=False))


def _remove(parent: int | None, name: str) -> None:
    for folder, child, is_folder in _bottom_up(parent, name, unlock=True):
        try:
            (os.rmdir if is_folder else os.unlink)(child, dir_fd=folder)
        except FileNotFoundError:
            continue


def _bottom_up(top: int | None, name: str, *, unlock: bool) -> Iterator[tuple[int | None, str, bool]]:
    """Each entry after all that it holds, and whether it is a folder. Only one is open, so no depth is too great."""
    here, names = top, [name]
    above: list[tuple[list[str], str, os.stat_result]] = []
    try:
        while names or above:
            if not names:
                names, name, _ = above.pop()
                inner, here = here, os.open("..", _FOLDER, dir_fd=here) if above else top
                _close(inner, top)
                if above and here is not None and not os.path.samestat(os.fstat(here), above[-1][2]):
                    raise OSError(errno.EAGAIN, "a folder was moved while it was read", name)
                yield here, name, True
                continue
            name = names.pop()
            with _unless_absent():
                is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=here).st_mode)
                inner = _enter(here, name, unlock) if is_folder else None
                if inner is None:
                    yield here, name, is_folder
                    continue
                _close(here, top)
                here = inner
                above.append((names, name, os.fstat(here)))
                entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in os.scandir(here)}
                names = [name for name, is_folder in entries.items() if is_folder]
                yield from ((here, name, False) for name, is_folder in entries.items() if not is_folder)
    finally:
        _close(here, top)


def _enter(parent: int | None, name: str, unlock: bool) -> int | None:
    if unlock:
        return _open_locked(name, _FOLDER, parent, 0o700)
    return os.open(name, _FOLDER, dir_fd=parent) if os.access(name, os.R_OK | os.X_OK, dir_fd=parent) else None


def _close(descriptor: int | None, unless: int | None) -> None:
    if descriptor is not None and descriptor != unless:
        os.close(descriptor)
