"""Put a patch on a new branch. The work tree, the index and HEAD stay as they are, and no hook or filter runs."""

import hashlib
import os
import subprocess
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import encodable, one_line
from loopbox.base.tree import FILE, LINK, PROGRAM, parents
from loopbox.workspaces.git import Git, GitError, records, users_environment
from loopbox.workspaces.ignore import git_can_hold
from loopbox.workspaces.source.commits import read_committed
from loopbox.workspaces.source.listing import Committed, common_directory, locate, repository_at
from loopbox.workspaces.store.layers import Edits
from loopbox.workspaces.store.objects import Files, TreeEntry, folders_of, object_id

from . import listed
from .attributes import Attributes
from .diffs import quote
from .merge import AlreadyApplied, Conflict, merge
from .scratch import Scratch


@dataclass(frozen=True)
class Start:
    """Where the run's baseline came from."""

    commit: str | None = None
    from_commit: bool = False
    """It was copied from that commit, not from a work tree."""
    kept_out: Collection[str] = ()
    """Files and folders that were left out of it on purpose."""


@dataclass(frozen=True)
class CommitPlan:
    git: Git
    branch: str
    parent: str | None
    edits: Edits
    """By their paths from the top of the repository."""
    unlike_checked: tuple[str, ...]
    """Where the commit's files differ from baseline + patch, which is what the checks ran on."""


def plan_commit(scratch: Scratch, patch: bytes, folder: Path, branch: str, start: Start) -> CommitPlan:
    """The parent is the start's commit, or HEAD if only that fits the patch, or only that gives the checked files."""
    place, deadline = locate(folder), scratch.deadline
    if not (git := place.git):
        raise InputError(f"--branch needs a git repository, and {place.folder} is a plain folder. Apply without it.")
    writer = _as_owner(git, place.root)
    _require_free(git, branch, deadline)
    if not (wanted := scratch.edits_of(patch)):
        raise InputError("The patch is empty, so there is nothing to commit.")
    attributes = Attributes(scratch, git, place.prefix + "/" if place.prefix else "", start.from_commit or place.bare)
    base = git.commit(start.commit, deadline) if start.commit else None
    plans, conflicts = [], []
    for commit in dict.fromkeys(filter(None, (base, git.commit("HEAD", deadline)))) or [None]:
        parent = Parent(attributes, place.root, commit)
        try:
            edits, unlike = parent.take(wanted, at_start=commit == base)
        except Conflict as conflict:
            conflicts.append(conflict)
            continue
        unlike += parent.unlike_baseline(wanted, start.kept_out)
        named = {attributes.lead + path: entry for path, entry in edits.items()}
        plans.append(CommitPlan(writer, branch, commit, named, tuple(sorted(unlike))))
        if not unlike:
            return plans[-1]
    if plans:
        return plans[0]
    raise next((conflict for conflict in conflicts if isinstance(conflict, AlreadyApplied)), conflicts[0])


def make_commit(scratch: Scratch, plan: CommitPlan, message: str) -> str:
    """Returns its id. The branch appears whole or not at all."""
    author, committer = (_identity(plan.git, role, scratch.deadline) for role in ("AUTHOR", "COMMITTER"))
    return _import(scratch, plan, f"author {author}\ncommitter {committer}", message, "get-mark :1")


def make_tree(scratch: Scratch, plan: CommitPlan) -> str:
    """The id of the tree that such a commit would have. Its branch is made too, so use a repository of your own."""
    return _import(scratch, plan, "committer <> 0 +0000", "", 'ls :1 ""').split()[2]


def as_message(text: str) -> bytes:
    return encodable(text).replace("\0", "").strip().encode() + b"\n"


def _import(scratch: Scratch, plan: CommitPlan, people: str, message: str, question: str) -> str:
    text = as_message(message)
    head = f"commit refs/heads/{plan.branch}\nmark :1\n{people}\ndata {len(text)}\n"
    script = [os.fsencode(head), text, f"from {plan.parent}\n".encode() if plan.parent else b""]
    script += [b"D %s\n" % quote(path) for path, entry in plan.edits.items() if not entry]
    for path, entry in plan.edits.items():
        if entry:
            content = scratch.read(entry)
            script += [b"M %o inline %s\ndata %d\n" % (entry.mode, quote(path), len(content)), content, b"\n"]
    stream = b"".join([*script, f"\n{question}\ndone\n".encode()])
    scratch.deadline.check()
    try:  # No signal cuts this short: a killed git would leave its lock on the branch.
        return plan.git("fast-import", "--quiet", "--done", stdin=stream, deadline=Deadline()).decode().strip()
    except GitError as error:
        raise InputError(f"Could not make the branch {one_line(plan.branch)}: {error.said}") from None


def remove_branch(folder: Path, branch: str, commit: str, deadline: Deadline, *, dry_run: bool = False) -> bool:
    """Take back `make_commit`. False if the branch is gone already."""
    place, ref = locate(folder), f"refs/heads/{branch}"
    if not (place.git and (tip := place.git.commit(ref, deadline))):
        return False
    trees = place.git("worktree", "list", "--porcelain", deadline=deadline).split(b"\n")
    if tip != commit or os.fsencode(f"branch {ref}") in trees:
        why = "has moved since the apply" if tip != commit else "is checked out"
        raise Conflict(f"The branch {one_line(branch)} {why}. Nothing was changed. Use git to take the commit out.")
    if not dry_run:
        try:
            _as_owner(place.git, place.root)("update-ref", "--no-deref", "-d", ref, commit, deadline=Deadline())
        except GitError as error:
            raise InputError(f"Could not remove the branch {one_line(branch)}: {error.said}") from None
    return True


def require_valid_name(git: Git, branch: str, deadline: Deadline) -> None:
    reserved = branch.startswith("-") or branch in ("HEAD", "@") or "\0" in branch
    if reserved or git.line("check-ref-format", f"refs/heads/{branch}", deadline=deadline) is None:
        raise InputError(f"{one_line(branch)!r} is not a valid branch name. Give --branch another.")


def _require_free(git: Git, branch: str, deadline: Deadline) -> None:
    require_valid_name(git, branch, deadline)
    ref = f"refs/heads/{branch}"
    if git.commit(ref, deadline) or git.line("symbolic-ref", "--quiet", "HEAD", deadline=deadline) == ref:
        raise InputError(f"The branch {one_line(branch)} already exists. Give --branch a new name.")


def _as_owner(git: Git, root: Path) -> Git:
    """The git to write with. Another user's repository is refused as git refuses it, and root writes as its owner."""
    owner = common_directory(git).stat()
    if owner.st_uid == os.geteuid():
        return git
    # Only a git that finds the repository by itself looks at its owner, and at safe.directory.
    asked = ["git", "-C", str(root), "rev-parse", "--git-dir"]
    if subprocess.run(asked, env=users_environment(), stdin=subprocess.DEVNULL, capture_output=True).returncode:
        raise InputError(f"{root} belongs to another user, so git refuses to work in it. Run `apply` as its owner.")
    return replace(git, user=(owner.st_uid, owner.st_gid)) if os.geteuid() == 0 else git


def _identity(git: Git, role: str, deadline: Deadline) -> str:
    asked = Git(git.directory, users_environment())
    known = asked.line("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT", deadline=deadline)
    return known or f"loopbox <loopbox@localhost> {int(time.time())} +0000"


class Parent:
    """A commit that the patch might go on. Its files are kept by their names from the top of the repository."""

    def __init__(self, attributes: Attributes, root: Path, commit: str | None) -> None:
        self._attributes, self._scratch, self._lead = attributes, attributes.scratch, attributes.lead
        self.submodules: set[str] = set()
        self._unread: set[str] = set()
        self._files = dict(self._list(attributes.git, root, commit, "")) if commit else {}
        self._loaded: dict[str, TreeEntry] = {}

    def _list(self, git: Git, root: Path, commit: str, under: str) -> Iterator[tuple[str, Committed]]:
        deadline = self._scratch.deadline
        for (mode, kind, oid, size), name in records(git("ls-tree", "-rlz", "--full-tree", commit, deadline=deadline)):
            if not git_can_hold(name, int(mode, 8)):  # No baseline has it, and it must not be written anywhere.
                continue
            if kind == "blob":
                bits = int(mode, 8) if int(mode, 8) in (LINK, PROGRAM) else FILE
                yield under + name, Committed(git, bits, oid, int(size) if size.isdecimal() else -1)
                continue
            self.submodules.add(under + name)
            if (inner := repository_at(root / name)) and inner.commit(oid, deadline):
                yield from self._list(inner, root / name, oid, f"{under}{name}/")
            else:
                self._unread.add(under + name)

    def load(self, names: Collection[str]) -> Files:
        files = {name: self._files[name] for name in names if name in self._files and name not in self._loaded}
        if missing := [name for name, file in files.items() if file.size < 0]:
            raise InputError(f"This partial clone has not fetched {listed(missing)}. Check that out once.")
        self._loaded |= {name: self._scratch.keep(blob) for name, blob in read_committed(files, self._scratch.deadline)}
        return {name: self._loaded[name] for name in names if name in self._loaded}

    def take(self, wanted: Edits, *, at_start: bool) -> tuple[Edits, list[str]]:
        """The edits that put the patch on this commit, and those of its files that come out unlike the checked ones."""
        lead, originals = self._lead, self._scratch.originals(wanted)
        named = {lead + path for path in wanted}
        if inside := [name.removeprefix(lead) for name in self.submodules & (named | folders_of(named))]:
            message = f"The patch changes files in the submodule {listed(inside)}, which a commit here cannot hold."
            raise Conflict(f"{message} Apply it without --branch.", inside, "submodule")
        added = self._attributes.add(wanted, self.load)
        if added.filtered:
            raise Conflict(
                f"Git stores {listed(added.filtered)} through a filter ({listed(added.filtered.values())}), and "
                "loopbox runs none. Apply the patch without --branch, and commit it with git.",
                added.filtered,
                "filter",
            )
        old = self._attributes.add(originals, self.load).files
        below = {name for name in self._files if not named.isdisjoint(parents(name))}
        near = self.load({name for name in named | folders_of(named) | below if name.startswith(lead)})
        committed = {name.removeprefix(lead): entry for name, entry in near.items()}
        # A file that is as the run found it needs no merge, even if git would store it otherwise today.
        as_found = {
            path: TreeEntry(committed[path].mode, stored.oid)
            for path, found in originals.items()
            if found and (stored := old[path]) and self._holds(path, found)
        }
        mine = committed | as_found
        try:
            result = {**mine, **merge(self._scratch, old, added.files, mine)}
        except Conflict as conflict:
            raise _explained(conflict, at_start) from None
        edits = {path: result.get(path) for path in wanted if result.get(path) != committed.get(path)}
        if not edits:
            raise AlreadyApplied("the commit that the run started from" if at_start else "HEAD")
        return edits, [path for path in wanted if not self._alike(result.get(path), added.files[path])]

    def unlike_baseline(self, skipped: Collection[str], kept_out: Collection[str]) -> list[str]:
        """The paths at which the baseline is not this commit: uncommitted work, or later commits."""
        lead, unread, out = self._lead, self._unread, set(kept_out)
        found = {path: entry for path, entry in self._scratch.baseline.files.items() if path not in skipped}
        committed = {name.removeprefix(lead): file for name, file in self._files.items() if name.startswith(lead)}
        unlike = [path for path in found.keys() - committed.keys() if unread.isdisjoint(parents(lead + path))]
        unlike += [p for p in committed.keys() - found.keys() if p not in skipped and out.isdisjoint((p, *parents(p)))]
        doubtful = {}
        for path in found.keys() & committed.keys():
            if not self._alike(found[path], TreeEntry(committed[path].mode, found[path].oid)):
                unlike.append(path)
            elif not self._holds(path, found[path]):
                doubtful[path] = found[path]
        stored = self._attributes.add(doubtful, self.load).files
        return unlike + [path for path, entry in stored.items() if not (entry and self._holds(path, entry))]

    def _holds(self, path: str, entry: TreeEntry) -> bool:
        """Whether the commit has this content at `path`, or an LFS pointer to it."""
        if not (file := self._files.get(self._lead + path)):
            return False
        if file.oid == (entry.oid if len(file.oid) == 40 else object_id(self._scratch.blob(entry), like=file.oid)):
            return True
        if not 120 < file.size < 200:
            return False
        digest = hashlib.sha256()
        for chunk in self._scratch.blob(entry).chunks:
            digest.update(chunk)
        [pointer] = self.load([self._lead + path]).values()
        return f"\noid sha256:{digest.hexdigest()}\n".encode() in self._scratch.read(pointer)

    def _alike(self, one: TreeEntry | None, other: TreeEntry | None) -> bool:
        if one and other and self._attributes.settings.get("core.filemode") == "false":
            return one.oid == other.oid and (one.mode == LINK) == (other.mode == LINK)
        return one == other


def _explained(conflict: Conflict, at_start: bool) -> Conflict:
    if not at_start:
        return Conflict(f"{conflict} as committed in HEAD. Nothing was changed.", conflict.paths)
    return Conflict(
        f"Uncommitted edits to {listed(conflict.paths)} are in the way: the patch does not fit the commit without "
        "them. Commit them first, or apply without --branch. Nothing was changed.",
        conflict.paths,
        "uncommitted",
    )
