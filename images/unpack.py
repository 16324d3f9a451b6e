"""Write an archive from an image into a folder.

The archive is not trusted. Only files, folders and links are made, and never through a link.
"""

import tarfile
from collections.abc import Callable
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import FILE, LINK, PROGRAM, Blob, Tree, stays_inside
from loopbox.base.units import size_text
from loopbox.workspaces.source import Source


def unpack(
    archive: tarfile.TarFile,
    into: Path,
    wanted: Callable[[str, tarfile.TarInfo], bool],
    limits: Source,
    deadline: Deadline,
) -> None:
    """`wanted` is given each member, with its path from `into`."""
    files = size = 0
    into.mkdir(parents=True, exist_ok=True)
    with Tree(into) as tree, Tree(into) as earlier:
        for member in archive:
            deadline.check()
            name = member.name.removeprefix("./")
            if not stays_inside(name) or not wanted(name, member):
                continue
            twin = member.linkname.removeprefix("./")
            status = earlier.status(twin) if member.islnk() and stays_inside(twin) else None
            files, size = files + (not member.isdir()), size + (status.st_size if status else member.size)
            if files > limits.max_files:
                raise InputError(f"The project in the image has over {limits.max_files:,} files. Raise --max-files.")
            if size > limits.max_bytes:
                raise InputError(
                    f"The project in the image is over {size_text(limits.max_bytes)}. Raise --max-source-size."
                )
            if member.isdir():
                tree.at(name, make=True)
            elif member.issym():
                tree.write(name, Blob.of(member.linkname.encode(errors="surrogateescape"), LINK))
            elif status:
                with earlier.blob(twin) as blob:
                    if blob:
                        tree.write(name, blob)
            elif member.isreg() and (file := archive.extractfile(member)):
                tree.write(name, Blob.from_file(file, member.size, PROGRAM if member.mode & 0o100 else FILE))
