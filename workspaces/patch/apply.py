"""Put a patch into the user's checkout, or on a new branch of it: all of it, or nothing.

The result is worked out in a scratch store first, so the repository's attributes, filters and hooks have no part.
"""

import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import encodable, one_line
from loopbox.base.tree import Blob, Tree, git_mode, parents
from loopbox.workspaces.git import Git, GitError, records, users_environment
from loopbox.workspaces.source.commits import read_committed
from loopbox.workspaces.source.listing import Committed, LocalFolder, locate
from loopbox.workspaces.store.layers import Edits
from loopbox.workspaces.store.objects import Entry, Files, folders_of, init_bare, read_loose, write_loose
from loopbox.workspaces.store.snapshot import disk_errors

from . import listed
from .diffs import Section, parse, quote
from .hunks import Rejected, apply_sections, at_depth, check_paths
from .swap import swap_in


class Conflict(LoopboxError):
    """The patch does not fit the files as they are now. Nothing was changed."""

    exit_status = 1

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = tuple(sorted(paths))


class AlreadyApplied(Conflict):
    pass


@dataclass(frozen=True)
class _Trial:
    """A patch, and a scratch store to try it in."""

    sections: Sequence[Section]
    store: Path
    deadline: Deadline

    @property
    def paths(self) -> list[str]:
        """Those that the patch names, and the folders above them, where a file may be in the way."""
        named = {path for section in self.sections for path in section.paths}
        return sorted(named | folders_of(named))

    def keep(self, blob: Blob) -> Entry:
        return Entry(blob.mode, write_loose(self.store, blob, self.deadline))

    def read(self, entry: Entry) -> bytes:
        return read_loose(self.store, entry).read()

    def on_disk(self, tree: Tree) -> Files:
        files = {}
        for path in self.paths:
            with tree.blob(path) as blob:
                if blob:
                    files[path] = self.keep(blob)
        return files

    def edits(self, before: Files, where: str) -> Edits:
        """Raises Rejected or AlreadyApplied."""
        already = AlreadyApplied(f"The patch is already applied to {where}. Nothing was changed.")
        # Hunks that only add lines can fit a second time, so look at the ids first.
        if all(_has_result(section, before) for section in self.sections):
            raise already
        try:
            after = apply_sections(self.sections, before, self.store, self.read, self.deadline)
        except Rejected:
            with suppress(Rejected):
                apply_sections(self.sections, before, self.store, self.read, self.deadline, "--reverse")
                raise already from None
            raise
        return {path: after.get(path) for path in self.paths if after.get(path) != before.get(path)}


def _has_result(section: Section, files: Files) -> bool:
    meta = b"".join(section.meta).decode(errors="replace")
    if section.old != section.new and section.old in files:
        return False
    if section.new is None or (entry := files.get(section.new)) is None:
        return section.new is None
    oid, mode = re.search(r"index \w+\.\.(\w+)", meta), re.search(r"new (?:file )?mode (\d+)", meta)
    same_content = entry.oid.startswith(oid[1]) if oid else not section.body
    return same_content and (not mode or mode[1] == f"{entry.mode:o}")


@contextmanager
def _trying(data: bytes, deadline: Deadline | None) -> Iterator[_Trial]:
    sections = [at_depth(section, 1) for section in parse(data)]
    check_paths(sections)
    with disk_errors("apply the patch"), tempfile.TemporaryDirectory() as scratch:
        init_bare(Path(scratch))
        yield _Trial(sections, Path(scratch), deadline or Deadline())


def apply_patch(data: bytes, folder: Path, *, check_only: bool = False, deadline: Deadline | None = None) -> None:
    """Change the files in `folder`. A repository's index and history stay as they are."""
    folder = locate(folder).folder
    with _trying(data, deadline) as trial, Tree(folder) as tree:
        if not trial.sections:
            return
        try:
            edits = trial.edits(trial.on_disk(tree), str(folder))
            if blocked := [path for path, entry in edits.items() if entry and not _vacant(tree, path, edits)]:
                raise Rejected(blocked, "")
        except Rejected as rejected:
            raise Conflict(
                f"The patch conflicts with {listed(rejected.paths)} in {folder}. Nothing was changed. Undo what "
                "changed there since the run, or put the patch on a branch with --branch and merge that.",
                list(rejected.paths),
            ) from None
        if not check_only:
            swap_in(tree, folder, edits, trial.store)


def _vacant(tree: Tree, path: str, edits: Edits) -> bool:
    """Whether a file can go here without the loss of something that the patch does not know."""
    status = tree.status(path)
    if status is None or git_mode(status):
        return True
    inside = tree.list(path).items()
    return stat.S_ISDIR(status.st_mode) and all(
        inner in edits if git_mode(found) else _vacant(tree, inner, edits) for inner, found in inside
    )


def commit_patch(
    data: bytes, folder: Path, branch: str, message: str, *, base: str | None = None, deadline: Deadline | None = None
) -> str:
    """Commit the patch as a new branch, and return the commit's id.

    It goes on top of `base`, the commit that the run started from, if it fits there, and otherwise on top of HEAD.
    """
    place = locate(folder)
    if not (git := place.git):
        raise InputError(f"--branch needs a git repository, and {place.folder} is a plain folder. Apply without it.")
    with _trying(data, deadline) as trial:
        deadline, ref, lead = trial.deadline, f"refs/heads/{branch}", place.prefix + "/" if place.prefix else ""
        _check_branch(git, branch, deadline)
        if not trial.sections:
            raise InputError("The patch is empty, so there is nothing to commit.")
        parent, edits = _on_base(trial, git, base, lead) or _on_head(trial, git, place, lead)
        text = encodable(message).replace("\0", "").strip().encode() + b"\n"
        author, committer = (_identity(git, role, deadline) for role in ("AUTHOR", "COMMITTER"))
        head = f"commit {ref}\nmark :1\nauthor {author}\ncommitter {committer}\ndata {len(text)}\n"
        script = [os.fsencode(head), text, f"from {parent}\n".encode() if parent else b""]
        script += [b"D %s\n" % quote(lead + path) for path, entry in edits.items() if not entry]
        for path, entry in edits.items():
            if entry:
                content = trial.read(entry)
                script += [b"M %o inline %s\ndata %d\n" % (entry.mode, quote(lead + path), len(content)), content]
        try:
            stream = b"".join([*script, b"\nget-mark :1\ndone\n"])
            return git("fast-import", "--quiet", "--done", stdin=stream, deadline=deadline).decode().strip()
        except GitError as error:
            raise InputError(f"Could not make the branch {one_line(branch)}: {error.said}") from None


def _check_branch(git: Git, branch: str, deadline: Deadline) -> None:
    name, ref = one_line(branch), f"refs/heads/{branch}"
    reserved = branch.startswith("-") or branch in ("HEAD", "@") or "\0" in branch
    if reserved or git.line("check-ref-format", ref, deadline=deadline) is None:
        raise InputError(f"{name!r} is not a valid branch name. Give --branch another.")
    if git.commit(ref, deadline) or git.line("symbolic-ref", "--quiet", "HEAD", deadline=deadline) == ref:
        raise InputError(f"The branch {name} already exists. Give --branch a new name.")


def _committed(trial: _Trial, git: Git, commit: str, lead: str) -> Files:
    wanted = {lead + path: path for path in trial.paths}
    rows = records(git("ls-tree", "-r", "-l", "-z", "--full-tree", commit, deadline=trial.deadline))
    if submodules := [wanted[name] for fields, name in rows if name in wanted and fields[1] == "commit"]:
        raise Conflict(
            f"The patch changes files in the submodule {listed(submodules)}, which a commit here cannot hold. "
            "Apply it without --branch.",
            submodules,
        )
    # Files in a folder that the patch replaces with a file count too.
    named = {lead + section.new for section in trial.sections if section.new}
    files = {
        name[len(lead) :]: Committed(git, int(mode, 8), oid, int(size))
        for (mode, _, oid, size), name in rows
        if size.isdecimal() and (name in wanted or not named.isdisjoint(parents(name)))
    }
    return {path: trial.keep(blob) for path, blob in read_committed(files, trial.deadline)}


def _on_base(trial: _Trial, git: Git, base: str | None, lead: str) -> tuple[str, Edits] | None:
    if base and (commit := git.commit(base, trial.deadline)):
        with suppress(Rejected, Conflict):
            return commit, trial.edits(_committed(trial, git, commit, lead), base)
    return None


def _on_head(trial: _Trial, git: Git, place: LocalFolder, lead: str) -> tuple[str | None, Edits]:
    head = git.commit("HEAD", trial.deadline)
    committed = _committed(trial, git, head, lead) if head else {}
    try:
        return head, trial.edits(committed, "HEAD")
    except Rejected as rejected:
        paths = list(rejected.paths)
    with Tree(place.folder) as tree:
        on_disk = committed if place.bare else trial.on_disk(tree)
    if edited := [path for path in paths if committed.get(path) != on_disk.get(path)]:
        raise Conflict(
            f"Uncommitted edits to {listed(edited)} are in the way: the patch does not fit HEAD without them. "
            "Commit them first, or apply without --branch. Nothing was changed.",
            edited,
        )
    raise Conflict(f"The patch conflicts with {listed(paths)} as committed in HEAD. Nothing was changed.", paths)


def _identity(git: Git, role: str, deadline: Deadline) -> str:
    asked = Git(git.directory, users_environment())
    known = asked.line("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT", deadline=deadline)
    return known or f"loopbox <loopbox@localhost> {int(time.time())} +0000"
