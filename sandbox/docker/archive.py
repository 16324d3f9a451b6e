"""Carry a folder to an engine and back as tar.

An archive that comes back is never extracted as it stands. Only files and links that were asked for are taken,
and every path is walked one folder at a time without following a link.
"""

import os
import shutil
import stat
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.sandbox.identity import Identity

from .listing import FileState

_CHUNK = 1024**2
_END = bytes(2 * tarfile.BLOCKSIZE)
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def pack_files(files: dict[str, str]) -> Iterator[bytes]:
    for name, text in files.items():
        member = tarfile.TarInfo(name)
        member.size = len(data := text.encode())
        yield member.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)
    yield _END


def pack_folder(folder: Path, owner: Identity, deadline: Deadline) -> Iterator[bytes]:
    """In pieces of about a megabyte, whatever the size of the files."""
    piece = bytearray()
    root = os.path.realpath(folder)
    try:
        for path, folders, files, descriptor in os.fwalk(root):
            for name in (*folders, *files):
                for block in _pack(os.path.join(path, name)[len(root) + 1 :], name, descriptor, owner):
                    piece += block
                    if len(piece) >= _CHUNK:
                        deadline.check()
                        yield bytes(piece)
                        piece.clear()
    except OSError as error:
        raise SandboxError(f"Could not read the workspace {folder}: {error}") from error
    yield bytes(piece) + _END


def _pack(path: str, name: str, folder: int, owner: Identity) -> Iterator[bytes]:
    found = os.lstat(name, dir_fd=folder)
    member = tarfile.TarInfo(path)
    member.mode, member.mtime = found.st_mode & 0o777, int(found.st_mtime)
    member.uid, member.gid = owner.uid, owner.gid
    if stat.S_ISDIR(found.st_mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(found.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(name, dir_fd=folder)
    elif stat.S_ISREG(found.st_mode):
        # With its fraction, so that `make` sees a patched source as newer than what was built from it.
        member.size, member.mtime = found.st_size, found.st_mtime
    else:
        return
    yield member.tobuf()
    if member.size:
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            for left in range(member.size, 0, -_CHUNK):
                yield file.read(min(left, _CHUNK)).ljust(min(left, _CHUNK), b"\0")
        yield bytes(-member.size % tarfile.BLOCKSIZE)


class HostCopy(AbstractContextManager["HostCopy"]):
    """The host's copy of a workspace that lives in a volume."""

    def __init__(self, folder: Path) -> None:
        self._root = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)

    def __exit__(self, *error: object) -> None:
        os.close(self._root)

    def reshape(self, known: dict[bytes, FileState], listing: dict[bytes, FileState]) -> list[bytes]:
        """Remove what is gone and make new folders, keeping `known` true. Returns the files and links to fetch."""
        for path in sorted(known, reverse=True):
            if path not in listing or stat.S_IFMT(known[path].mode) != stat.S_IFMT(listing[path].mode):
                with suppress(FileNotFoundError, NotADirectoryError), self._parent(path) as (folder, name):
                    _remove(name, folder)
                del known[path]
        wanted = []
        for path, entry in listing.items():
            if not stat.S_ISDIR(entry.mode):
                if entry.stamp is None or known.get(path) != entry:
                    known[path] = FileState(entry.mode, entry.size, None)
                    wanted.append(path)
            elif path not in known:
                with suppress(FileExistsError), self._parent(path) as (folder, name):
                    os.mkdir(name, entry.mode & 0o777 | 0o700, dir_fd=folder)
                known[path] = entry
        return wanted

    def unpack(self, file: IO[bytes], wanted: Sequence[bytes]) -> list[bytes]:
        """Returns the paths that it wrote."""
        asked, written = set(wanted), []
        try:
            with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
                for member in archive:
                    path = member.name.encode(errors="surrogateescape").removeprefix(b"./")
                    if path in asked and self._write(path, member, archive):
                        written.append(path)
        except (tarfile.TarError, KeyError, RecursionError) as error:
            # BusyBox writes nothing at all when every file has gone.
            if file.seek(0, os.SEEK_END):
                raise SandboxError(f"The workspace came back from the engine damaged: {error}") from error
        return written

    def _write(self, path: bytes, member: tarfile.TarInfo, archive: tarfile.TarFile) -> bool:
        if member.islnk():  # a second name for something earlier in the archive
            member = archive.getmember(member.linkname)
        content = archive.extractfile(member) if member.isreg() and not member.issparse() else None
        if content is None and not member.issym():
            return False
        with self._parent(path) as (folder, name):
            with suppress(FileNotFoundError):
                _remove(name, folder)
            if content is None:
                os.symlink(member.linkname.encode(errors="surrogateescape"), name, dir_fd=folder)
                return True
            with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.chmod(file.fileno(), member.mode & 0o777 | 0o400)
                with suppress(OverflowError):
                    os.utime(file.fileno(), (member.mtime, member.mtime))
        return True

    @contextmanager
    def _parent(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        *parents, name = path.split(b"/")
        folder = os.dup(self._root)
        try:
            for parent in parents:
                folder, outer = os.open(parent, _FOLDER, dir_fd=folder), folder
                os.close(outer)
            yield folder, name
        finally:
            os.close(folder)


def _remove(name: bytes, folder: int) -> None:
    if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
        shutil.rmtree(os.fsdecode(name), dir_fd=folder)
    else:
        os.unlink(name, dir_fd=folder)
