"""Put a patch on a new branch. The work tree, the index and HEAD stay as they are, and no hook or filter runs."""

import os
import subprocess
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import encodable, one_line
from loopbox.workspaces.git import Git, GitError, users_environment
from loopbox.workspaces.source.listing import common_directory, locate
from loopbox.workspaces.store.layers import Edits

from .attributes import Attributes
from .diffs import quote
from .merge import AlreadyApplied, Conflict
from .parent import Parent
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
    attributes = Attributes(scratch, git, place.lead, start.from_commit or place.bare)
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
    author, committer = (identity(plan.git, role, scratch.deadline) for role in ("AUTHOR", "COMMITTER"))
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


def identity(git: Git, role: str, deadline: Deadline) -> str:
    asked = Git(git.directory, users_environment())
    known = asked.line("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT", deadline=deadline)
    return known or f"loopbox <loopbox@localhost> {int(time.time())} +0000"
