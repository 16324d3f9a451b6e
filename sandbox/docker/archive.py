"""Carry a folder to an engine and back as tar.

An archive that comes back is never extracted as it stands. Only files and links that were asked for are taken,
and every path is walked one folder at a time without following a link.
"""

import os
import stat
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.tree import LINK, Blob, Tree
from loopbox.sandbox.identity import Identity

from .listing import FileState

SetAside = Callable[[tuple[str, str]], None]
"""Takes a link's target and its path."""

_CHUNK = 1024**2
_END = bytes(2 * tarfile.BLOCKSIZE)
_LATEST = 2**33
"""The system takes no later time for a file."""


def pack_files(files: dict[str, str]) -> Iterator[bytes]:
    for name, text in files.items():
        member = tarfile.TarInfo(name)
        member.size = len(data := text.encode())
        yield member.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)
    yield _END


def pack_folder(
    folder: Path, owner: Identity, deadline: Deadline, set_aside: SetAside = lambda link: None
) -> Iterator[bytes]:
    """In pieces of about a megabyte, whatever the size of the files.

    An engine refuses an archive with a link that climbs out of it, so those are handed to `set_aside` instead.
    """
    piece = bytearray()
    root = os.path.realpath(folder)
    try:
        for path, folders, files, descriptor in os.fwalk(root):
            for name in (*folders, *files):
                for block in _pack(os.path.join(path, name)[len(root) + 1 :], name, descriptor, owner, set_aside):
                    piece += block
                    if len(piece) >= _CHUNK:
                        deadline.check()
                        yield bytes(piece)
                        piece.clear()
    except OSError as error:
        raise SandboxError(f"Could not read the workspace {folder}: {error}") from error
    yield bytes(piece) + _END


def _pack(path: str, name: str, folder: int, owner: Identity, set_aside: SetAside) -> Iterator[bytes]:
    found = os.lstat(name, dir_fd=folder)
    member = tarfile.TarInfo(path)
    member.mode, member.mtime = found.st_mode & 0o777, int(found.st_mtime)
    member.uid, member.gid = owner.uid, owner.gid
    if stat.S_ISDIR(found.st_mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(found.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(name, dir_fd=folder)
        if os.path.normpath(f"./{os.path.dirname(path)}/{member.linkname}").partition("/")[0] == "..":
            set_aside((member.linkname, f"./{path}"))
            return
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


def reshape(tree: Tree, known: dict[bytes, FileState], listing: dict[bytes, FileState]) -> list[bytes]:
    """Remove what is gone and make new folders, keeping `known` true. Returns the files and links to fetch."""
    for path in sorted(known, reverse=True):
        if path not in listing or stat.S_IFMT(known[path].mode) != stat.S_IFMT(listing[path].mode):
            tree.remove(os.fsdecode(path))
            del known[path]
    wanted = []
    for path, entry in listing.items():
        if not stat.S_ISDIR(entry.mode):
            if entry.stamp is None or known.get(path) != entry:
                known[path] = FileState(entry.mode, entry.size, None)
                wanted.append(path)
        elif path not in known:
            os.fchmod(tree.at(os.fsdecode(path), make=True), entry.mode & 0o755 | 0o700)
            known[path] = entry
    return wanted


def unpack(tree: Tree, file: IO[bytes], wanted: Sequence[bytes]) -> list[bytes]:
    """Returns the paths that it wrote."""
    asked, written = set(wanted), []
    try:
        with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
            for member in archive:
                path = member.name.encode(errors="surrogateescape").removeprefix(b"./")
                if path in asked and (blob := _blob(member, archive)):
                    tree.write(os.fsdecode(path), blob, max(0, min(member.mtime, _LATEST)))
                    written.append(path)
    except (tarfile.TarError, KeyError, RecursionError) as error:
        # BusyBox writes nothing at all when every file has gone.
        if file.seek(0, os.SEEK_END):
            raise SandboxError(f"The workspace came back from the engine damaged: {error}") from error
    return written


def _blob(member: tarfile.TarInfo, archive: tarfile.TarFile) -> Blob | None:
    if member.islnk():  # a second name for something earlier in the archive
        member = archive.getmember(member.linkname)
    if member.issym():
        return Blob.of(member.linkname.encode(errors="surrogateescape"), LINK)
    content = archive.extractfile(member) if member.isreg() and not member.issparse() else None
    return Blob.from_file(content, member.size, member.mode & 0o777 | 0o400) if content else None
