"""Copy a project out of an image, for `--repo-in-image`.

The archive is not trusted. Only files, folders and links are made, never through a link, and no git directory comes
along: its settings could point the host's git anywhere, and its history may hold the fix.
"""

import posixpath
import tarfile
from dataclasses import replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.tree import FILE, LINK, PROGRAM, Blob, Tree, remove_tree, stays_inside
from loopbox.sandbox.box import Engine
from loopbox.sandbox.docker.errors import engine_errors
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Origin, Source
from loopbox.workspaces.store.objects import init_bare

from .docker import api_of, archive_of


def extract_project(
    engine: Engine,
    image: str,
    path: str,
    into: Path,
    deadline: Deadline,
    *,
    max_files: int = Source.max_files,
    max_bytes: int = Source.max_bytes,
) -> None:
    api, folder = api_of(engine), posixpath.normpath(path)
    if api is None:
        raise InputError(f"The {engine.name} engine has no images for --repo-in-image. Use --engine docker.")
    if not stays_inside(folder[1:]) or not folder.startswith("/"):
        raise InputError(f"--repo-in-image takes the full path of a folder below /, such as /app, and not {path!r}.")
    with engine_errors(f"copy {folder} out of the image"):
        into.mkdir(parents=True, exist_ok=True)
        try:
            with archive_of(api, image, f"{folder}/.", deadline) as archive:
                unpack(archive, into, deadline, max_files, max_bytes)
        except FileNotFoundError:
            raise InputError(f"The image {image} has no folder {folder}. Check --repo-in-image.") from None
        except tarfile.TarError as error:
            raise SandboxError(f"{folder} came out of the image damaged ({error}). Run again.") from error


def unpack(archive: tarfile.TarFile, into: Path, deadline: Deadline, max_files: int, max_bytes: int) -> None:
    files = size = 0
    with Tree(into) as tree, Tree(into) as earlier:
        for member in archive:
            deadline.check()
            name = member.name.removeprefix("./")
            if not stays_inside(name) or ".git" in name.lower().split("/"):
                continue
            twin = member.linkname.removeprefix("./")
            status = earlier.status(twin) if member.islnk() and stays_inside(twin) else None
            files, size = files + (not member.isdir()), size + (status.st_size if status else member.size)
            if files > max_files:
                raise InputError(f"The project in the image has over {max_files:,} files. Raise --max-files.")
            if size > max_bytes:
                raise InputError(f"The project in the image is over {max_bytes:,} bytes. Raise --max-source-size.")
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


def record_extracted(folder: Path, source: Source, baseline: Path, deadline: Deadline) -> Origin:
    """Record as a run's baseline what `extract_project` put in `folder`."""
    init_bare(folder / ".git")  # Or a repository around loopbox's home would be taken for the project's.
    remove_tree(baseline)
    _, origin = Baseline.record(replace(source, location=str(folder)), baseline, deadline)
    return replace(origin, root=None)
