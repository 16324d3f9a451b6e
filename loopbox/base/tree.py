"""Read, write and remove in a folder that somebody else may be changing.

Every step below the root opens one name, relative to a folder that is already open, and refuses a link. So no
swap, however well timed, leads outside. Special files are never read.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120000
CHUNK = 4 << 20

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.EINVAL, errno.ENAMETOOLONG)


class Shrank(OSError):
    """A large file got shorter while it was read."""


@dataclass(frozen=True)
class Blob:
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
    return "\0" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))


class Tree:
    """An open folder, for one thread. With `unlock`, its owner gets back read permission that was taken away."""

    def __init__(self, root: Path, *, unlock: bool = False) -> None:
        self._unlock = unlock
        self._root = self._open(os.path.realpath(root), _FOLDER, None)
        self._folder, self._descriptor = "", os.dup(self._root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        os.close(self._descriptor)
        os.close(self._root)

    def list(self, folder: str) -> dict[str, os.stat_result]:
        """What is in a folder, by path. Nothing, if it is no folder any more."""
        found = {}
        with _unless_absent():
            descriptor = self.at(folder)
            for name in sorted(os.listdir(descriptor)):
                with suppress(FileNotFoundError):
                    found[f"{folder}/{name}" if folder else name] = os.lstat(name, dir_fd=descriptor)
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
                return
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
        parent = self.at(folder, make=True)
        try:
            _create(parent, name, blob)
        except FileExistsError:
            _remove(parent, name)
            _create(parent, name, blob)
        if mtime is not None:
            os.utime(name, (mtime, mtime), dir_fd=parent, follow_symlinks=False)
        return os.lstat(name, dir_fd=parent)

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
                descriptor = _make_folder(self._descriptor, name)
            self._move(f"{self._folder}/{name}" if self._folder else name, descriptor)
        return self._descriptor

    def _move(self, folder: str, descriptor: int) -> None:
        os.close(self._descriptor)
        self._folder, self._descriptor = folder, descriptor

    def _open(self, name: str, flags: int, parent: int | None) -> int:
        return _open_locked(name, flags, parent, 0o500) if self._unlock else os.open(name, flags, dir_fd=parent)


@contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _ABSENT:
            raise


def _open_locked(name: str, flags: int, parent: int | None, needed: int) -> int:
    mode = os.lstat(name, dir_fd=parent).st_mode
    needed = needed if stat.S_ISDIR(mode) else stat.S_IRUSR
    if mode & needed != needed:
        # Python raises the last two where the name has become a link.
        with suppress(PermissionError, NotImplementedError, ValueError):
            os.chmod(name, stat.S_IMODE(mode) | needed, dir_fd=parent, follow_symlinks=False)
    return os.open(name, flags, dir_fd=parent)


def _make_folder(parent: int, name: str) -> int:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=parent)
    os.mkdir(name, dir_fd=parent)
    descriptor = os.open(name, _FOLDER, dir_fd=parent)
    os.fchmod(descriptor, 0o755)  # Whatever the umask: a box may run under another uid.
    return descriptor


def _create(parent: int, name: str, blob: Blob) -> None:
    if blob.mode == LINK:
        os.symlink(blob.read(), name, dir_fd=parent)
        return
    with open(os.open(name, _CREATE, 0o600, dir_fd=parent), "wb") as file:
        file.writelines(blob.chunks)
        os.fchmod(file.fileno(), blob.mode & 0o777)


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


def tree_size(path: Path) -> int:
    """Bytes on disk, as far as they can be seen. A file with several names counts once."""
    total, seen = 0, set()
    with suppress(OSError):
        for _, _, status in _bottom_up(None, str(path), unlock=False):
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                if status.st_ino in seen:
                    continue
                seen.add(status.st_ino)
            total += status.st_blocks * 512
    return total


def _remove(parent: int | None, name: str) -> None:
    for folder, child, status in _bottom_up(parent, name, unlock=True):
        with suppress(FileNotFoundError):
            (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(child, dir_fd=folder)


def _bottom_up(top: int | None, name: str, *, unlock: bool) -> Iterator[tuple[int | None, str, os.stat_result]]:
    """Each entry, after all that it holds. One folder is open at a time, so no depth is too great."""
    here, names = top, [name]
    above: list[tuple[list[str], str, os.stat_result]] = []
    try:
        while names or above:
            if not names:
                names, name, status = above.pop()
                inner, here = here, os.open("..", _FOLDER, dir_fd=here) if above else top
                _close(inner, top)
                if above and here is not None and not os.path.samestat(os.fstat(here), above[-1][2]):
                    raise OSError(errno.EAGAIN, "a folder was moved while it was read", name)
                yield here, name, status
                continue
            name = names.pop()
            with _unless_absent():
                status = os.lstat(name, dir_fd=here)
                inner = _enter(here, name, unlock) if stat.S_ISDIR(status.st_mode) else None
                if inner is None:
                    yield here, name, status
                    continue
                _close(here, top)
                here = inner
                above.append((names, name, os.fstat(here)))
                names = os.listdir(here)
    finally:
        _close(here, top)


def _enter(parent: int | None, name: str, unlock: bool) -> int | None:
    if unlock:
        return _open_locked(name, _FOLDER, parent, 0o700)
    return os.open(name, _FOLDER, dir_fd=parent) if os.access(name, os.R_OK | os.X_OK, dir_fd=parent) else None


def _close(descriptor: int | None, unless: int | None) -> None:
    if descriptor is not None and descriptor != unless:
        os.close(descriptor)
