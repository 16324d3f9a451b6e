"""Copy a project out of an image, for `--repo-in-image`.

No git directory comes along, since its history may hold the fix. The copy gets a new one, which only says what is
tracked.
"""

import posixpath
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.text import one_line
from loopbox.base.tree import FILE, Tree, parents, remove_tree, stays_inside
from loopbox.sandbox.box import Engine
from loopbox.sandbox.docker.errors import engine_errors
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.git import GitError
from loopbox.workspaces.ignore import git_can_hold
from loopbox.workspaces.source import Origin, Source
from loopbox.workspaces.source.commits import list_commit, read_listed
from loopbox.workspaces.source.listing import Listing
from loopbox.workspaces.source.own_folders import own_paths_among
from loopbox.workspaces.store.objects import TreeEntry, index_file, init_bare

from .docker import ImageFiles, api_of, files_of
from .repository import ImageRepository
from .unpack import unpack

_ANY_BLOB = TreeEntry(FILE, "1" * 40)


def extract_project(engine: Engine, image: str, source: Source, into: Path, deadline: Deadline) -> None:
    """`source.location` is a folder in the image. With `source.ref`, the copy is as after `git checkout` of that.

    A ref that ends in `?` names a branch, which is checked out only if the image has it.
    """
    api, folder = api_of(engine), posixpath.normpath(source.location)
    if api is None:
        raise InputError(f"The {engine.name} engine has no images for --repo-in-image. Use --engine docker.")
    if not stays_inside(folder[1:]) or not folder.startswith("/"):
        raise InputError(
            f"--repo-in-image takes the full path of a folder below /, such as /app, and not {source.location!r}."
        )
    with engine_errors(f"copy {folder} out of the image"), files_of(api, image, deadline) as files:
        try:
            _extract(files, replace(source, location=folder), into, deadline)
        except FileNotFoundError:
            raise InputError(f"The image {image} has no folder {folder}. Check --repo-in-image.") from None
        except tarfile.TarError as error:
            raise SandboxError(f"{folder} came out of the image damaged ({error}). Run again.") from error
        except GitError as error:
            raise InputError(
                f"Git cannot read the repository of {folder} in {image}: {error.said} Repair it, or remove its .git."
            ) from None


def record_extracted(folder: Path, source: Source, baseline: Path, deadline: Deadline) -> Origin:
    """Record as a run's baseline what `extract_project` put in `folder`."""
    remove_tree(baseline)
    _, origin = Baseline.record(replace(source, location=str(folder), ref=None, personal=False), baseline, deadline)
    return replace(origin, root=None)


def _extract(files: ImageFiles, source: Source, into: Path, deadline: Deadline) -> None:
    folder, names = source.location, []

    def is_project(name: str, member: tarfile.TarInfo) -> bool:
        if git_can_hold(name) or posixpath.basename(name) == ".git":
            names.append(name)
        return git_can_hold(name)

    with files.archive(f"{folder}/.") as archive:
        unpack(archive, into, is_project, source, deadline)
    nested = [name.removesuffix("/.git") for name in names if name.endswith("/.git")]
    with tempfile.TemporaryDirectory(dir=into.parent) as copies, Tree(into) as tree:

        def first_repository(*roots: str) -> ImageRepository | None:
            for root in roots:
                with suppress(FileNotFoundError):
                    return ImageRepository(files, root, Path(tempfile.mkdtemp(dir=copies)), source, deadline)
            return None

        top = first_repository(folder, *parents(folder))
        tracked = top.tracked(folder) if top else []
        if (commit := _commit(top, source)) and top:
            tracked = _check_out(top, commit, tracked, source, tree, deadline)
        for path in set(nested).intersection(tracked):  # Submodules.
            if inner := first_repository(f"{folder}/{path}"):
                tracked += [f"{path}/{name}" for name in inner.tracked(inner.root)]
        for path in own_paths_among({*names, *tracked}, tree.peek):
            tree.remove(path)
    _write_index(into / ".git", tracked)


def _commit(repository: ImageRepository | None, source: Source) -> str | None:
    ref = source.ref
    if ref and ref.endswith("?"):
        ref = repository.branch(ref[:-1]) if repository else None
    if not ref:
        return None
    if not repository:
        raise InputError(f"--ref needs a git repository, and {source.location} in the image is a plain folder.")
    if not (commit := repository.commit(ref)):
        raise InputError(
            f"{source.location} in the image has no branch, tag or commit {one_line(ref)!r}. Check --ref, or fetch it "
            "when the image is built."
        )
    return commit


def _check_out(
    repository: ImageRepository, commit: str, tracked: list[str], source: Source, tree: Tree, deadline: Deadline
) -> list[str]:
    """Put the commit's files in the place of the tracked ones, and return their paths. Submodules stay as they are."""
    listing = Listing(source.max_files, source.max_bytes)
    list_commit(listing, repository.git, commit, deadline, prefix=repository.lead(source.location).rstrip("/"))
    for path in set(tracked).difference(listing.empty_folders):
        tree.remove(path)
        for folder in parents(path):
            if tree.list(folder):
                break
            tree.remove(folder)
    for path, blob in read_listed(listing, deadline):
        tree.write(path, blob)
    return [*listing.committed, *listing.empty_folders]


def _write_index(git_dir: Path, tracked: Iterable[str]) -> None:
    """Even an empty one, or a repository around loopbox's home would be taken for the project's."""
    init_bare(git_dir)
    (git_dir / "index").write_bytes(index_file(dict.fromkeys(tracked, _ANY_BLOB)))
