"""Files on their way between machines, in pieces of bounded size. Only plain files and folders travel."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from loopbox.base.errors import SandboxError

PIECE = 16 * 1024**2


class FilePiece(NamedTuple):
    name: str
    data: bytes | None
    """None for a folder."""
    offset: int = 0
    executable: bool = False


Parcel = list[FilePiece]


def pieces(path: Path, name: str, wanted: Callable[[Path], bool] = lambda path: True) -> Iterator[FilePiece]:
    """A link travels as what it points to, unless it is a loop."""
    if path.is_dir():
        yield FilePiece(name, None)
        for entry in sorted(path.iterdir()):
            if wanted(entry) and not (entry.is_symlink() and path.resolve().is_relative_to(os.path.realpath(entry))):
                yield from pieces(entry, f"{name}/{entry.name}", wanted)
    elif path.is_file():
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            for offset in range(0, status.st_size or 1, PIECE):
                yield FilePiece(name, file.read(PIECE), offset, bool(status.st_mode & 0o100))


def parcels(loose: Iterable[FilePiece]) -> Iterator[Parcel]:
    parcel, size = Parcel(), 0
    for piece in loose:
        parcel.append(piece)
        if (size := size + len(piece.data or b"")) >= PIECE:
            yield parcel
            parcel, size = [], 0
    yield parcel


def unpack(parcel: Parcel, into: Path) -> None:
    for piece in parcel:
        name = PurePosixPath(piece.name)
        if name.is_absolute() or ".." in name.parts:
            raise SandboxError(f"A file from another node has the name {piece.name!r}, which leaves its folder.")
        path = into / name
        (path if piece.data is None else path.parent).mkdir(parents=True, exist_ok=True, mode=0o700)
        if piece.data is not None:
            with path.open("ab" if piece.offset else "wb") as file:
                file.write(piece.data)
        path.chmod(0o755 if piece.executable or piece.data is None else 0o644)
