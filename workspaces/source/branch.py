"""A branch of the source as a patch, for `verify --from`: what merging it would change."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.workspaces.git import DIFF, Git, GitError, TooLong
from loopbox.workspaces.patch import MAX_PATCH_BYTES, listed, too_large
from loopbox.workspaces.patch.diffs import quote
from loopbox.workspaces.store.objects import algorithm_of, init_bare

from .listing import common_directory, locate
from .remote import fetch, is_url
from .source import Source, commit_at, git_errors


class BranchDiff(NamedTuple):
    data: bytes
    outside: tuple[str, ...]
    """What the branch also changes, beyond a source that is a subfolder."""


class MergeConflict(InputError):
    def __init__(self, branch: str, base: str, commit: str, paths: Sequence[str]) -> None:
        super().__init__(
            f"{branch} conflicts with {base} in {listed(paths)}. Merge {commit[:12]} into it and resolve that, or "
            "name the commit that it was made for with --ref."
        )
        self.paths = tuple(paths)


def check_branch(source: Source, ref: str) -> None:
    """Refuse a wrong ref, quickly. A URL is not contacted."""
    if not is_url(source.location):
        commit_at(locate(source.location), ref, Deadline(60), "--from")


def diff_from(
    source: Source, ref: str, deadline: Deadline, *, onto: str | None = None, max_bytes: int = MAX_PATCH_BYTES
) -> BranchDiff:
    """`onto` is the commit that the source had when it was copied, should its ref have moved since."""
    if is_url(source.location):
        _, ours = fetch(source.location, source.ref, deadline, history=True)
        git, theirs = fetch(source.location, ref, deadline, history=True, flag="--from")
        lead = ""
    else:
        place = locate(source.location)
        git, theirs = commit_at(place, ref, deadline, "--from")
        ours, lead = commit_at(place, source.ref or "HEAD", deadline)[1], place.lead
    ours, name, base_name = onto or ours, one_line(ref), one_line(source.ref or "HEAD")
    if not (base := git.line("merge-base", ours, theirs, deadline=deadline)):
        raise InputError(f"{name} shares no history with {base_name}. In a shallow clone, run git fetch --unshallow.")
    with git_errors(source), _borrowing(git, ours) as scratch:
        merged, conflicts = (theirs, []) if base == ours else _merge(scratch, ours, theirs, deadline)
        if inside := [path for path in conflicts if path.startswith(lead)]:
            raise MergeConflict(name, base_name, ours, inside)
        changed = _names(scratch("diff-tree", "-r", "-z", "--name-only", ours, merged, deadline=deadline))
        if not (changed or conflicts):
            raise InputError(f"{base_name} already holds all of {name}. Name the commit to compare it with by --ref.")
        try:
            within = [f"--relative={lead}"] if lead else []
            # A binary patch names its content by hash, and the baseline may use another hash than the source.
            data = scratch(*DIFF, "--text", *within, ours, merged, deadline=deadline, limit=max_bytes)
        except TooLong:
            raise too_large(max_bytes) from None
    return BranchDiff(data, tuple(sorted(path for path in {*changed, *conflicts} if not path.startswith(lead))))


@contextmanager
def _borrowing(git: Git, ours: str) -> Iterator[Git]:
    """Merging in the user's own repository would write objects there, and run the drivers that its config names."""
    with tempfile.TemporaryDirectory(prefix="loopbox-") as name:
        scratch = borrower(git, ours, Path(name))
        with (scratch.directory / "config").open("a") as config:
            config.write(f"[attr]\n\ttree = {ours}\n")  # For `merge=union` and its like.
        yield scratch


def borrower(git: Git, commit: str, folder: Path) -> Git:
    """A new repository that has the objects of `git`, such as `commit`, and none of its settings, hooks or branches."""
    shared = common_directory(git)
    init_bare(folder, algorithm_of(commit))
    (folder / "objects/info").mkdir()
    (folder / "objects/info/alternates").write_bytes(quote(str(shared / "objects")) + b"\n")
    (folder / "shallow").symlink_to((shared / "shallow").absolute())  # A later fetch may add to it.
    return Git(folder)


def _merge(git: Git, ours: str, theirs: str, deadline: Deadline) -> tuple[str, list[str]]:
    """The merged tree, and the paths in conflict."""
    command = ("merge-tree", "--write-tree", "-z", "--name-only", ours, theirs)
    with tempfile.TemporaryFile() as output:
        try:
            git.write(output, *command, deadline=deadline)
        except GitError as error:
            output.seek(0)
            answer = output.read()
            if not answer:
                raise InputError(
                    f"Git cannot merge the branch: {error.said} That takes git 2.38 or later, and a clone that is not "
                    "partial. Or rebase the branch."
                ) from None
            files, _, messages = answer.partition(b"\0\0")
            tree, *paths = _names(files)
            # A conflict between renamed folders belongs to no file. The first message names them.
            return tree, paths or _names(messages)[1:2]
        return _names(output.read())[0], []


def _names(output: bytes) -> list[str]:
    return [name for name in os.fsdecode(output).split("\0") if name]
