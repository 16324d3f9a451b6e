"""The one commit that is pushed, in a repository of its own, whose parent is the tip of the remote's base.

Its last trailer is a digest of its message, tree and parent. So any clone can tell whether it was amended or rebased.
"""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.ops.apply import Delivery
from loopbox.workspaces.git import DIFF, Git
from loopbox.workspaces.patch import listed
from loopbox.workspaces.patch.attributes import Attributes
from loopbox.workspaces.patch.commit import CommitPlan, as_message, identity, make_tree
from loopbox.workspaces.patch.merge import Conflict
from loopbox.workspaces.patch.parent import Parent
from loopbox.workspaces.patch.scratch import Scratch, scratch_for
from loopbox.workspaces.source.remote import NOWHERE
from loopbox.workspaces.store.layers import Edits

_SEAL = "Loopbox-Seal"


class NotOnRemote(Conflict):
    """The patch changes a file that the base lacks: the user's own, or one that was deleted since."""


@dataclass(frozen=True)
class BaseCommit:
    git: Git
    """A scratch repository of this job's, which has the commit."""
    commit: str
    tree: str


@dataclass(frozen=True)
class Merged:
    base: BaseCommit
    tree: str
    paths: tuple[str, ...]
    """From the top of the repository."""
    as_checked: bool
    """The tree is the very one that the run's checks saw."""

    def patch(self, folder: str, deadline: Deadline) -> bytes:
        within = [f"--relative={folder}/"] if folder else []
        return self.base.git(*DIFF, "--text", *within, self.base.tree, self.tree, deadline=deadline)


def merged_onto(base: BaseCommit, work: Delivery, deadline: Deadline) -> Merged:
    """Only the patch goes onto the base, and nothing else of the run's baseline. Raises Conflict."""
    with scratch_for(work.baseline, deadline) as scratch:
        edits, as_checked = scratch.edits_of(work.patch), True
        git_may_convert = any(path.endswith(".gitattributes") for path in (*scratch.baseline.files, *edits))
        if scratch.baseline.tree != base.tree or git_may_convert:
            edits, as_checked = _carried_over(scratch, base, work, edits)
        plan = CommitPlan(base.git, os.urandom(8).hex(), base.commit, edits, ())
        return Merged(base, make_tree(scratch, plan), tuple(edits), as_checked)


def _carried_over(scratch: Scratch, base: BaseCommit, work: Delivery, wanted: Edits) -> tuple[Edits, bool]:
    """The edits that `wanted` becomes on `base`, and whether they give the files that were checked."""
    origin, start = work.ledger.origin, work.start()
    assert origin
    lead = f"{origin.prefix}/" if origin.prefix else ""
    parent = Parent(
        Attributes(scratch, base.git, lead, start.from_commit), Path(origin.root or base.git.directory), base.commit
    )
    # A patch that moves a file that only the user has would carry all of it along.
    there = {name.removeprefix(lead) for name in parent.load([lead + path for path in wanted])}
    if origin.root and any(wanted.values()) and (only_here := (wanted.keys() & scratch.baseline.files.keys()) - there):
        raise NotOnRemote(f"It changes {listed(only_here)}, which the remote does not have.", only_here)
    edits, merged = parent.take(wanted, at_start=False)
    unlike = parent.unlike_baseline(wanted, start.kept_out)
    submodules_may_differ = parent.submodules and base.commit != origin.commit
    return {lead + path: entry for path, entry in edits.items()}, not (merged or unlike or submodules_may_differ)


def sealed(merged: Merged, message: str) -> bytes:
    return _with_seal(as_message(message), merged.tree, merged.base.commit)


def _with_seal(message: bytes, tree: str, parent: str) -> bytes:
    digest = hashlib.sha256(message + f"{tree} {parent}".encode()).hexdigest()[:32]
    return message + f"{_SEAL}: {digest}\n".encode()


def write_commit(merged: Merged, message: str, checkout: Git | None, deadline: Deadline) -> str:
    """In the name that the user has in `checkout`."""
    author, committer = (identity(checkout or NOWHERE, role, deadline) for role in ("AUTHOR", "COMMITTER"))
    header = f"tree {merged.tree}\nparent {merged.base.commit}\nauthor {author}\ncommitter {committer}\n\n"
    data = os.fsencode(header) + sealed(merged, message)
    written = merged.base.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=data, deadline=deadline)
    return written.decode().strip()


def is_untouched(commit: bytes, checkout: Git | None, deadline: Deadline) -> bool:
    """Whether loopbox made this commit object for this user, just as it is."""
    if not (found := re.match(rb"tree (\w+)\nparent (\w+)\nauthor .*\ncommitter .*(<.*>) ", commit)):
        return False
    tree, parent, address = map(os.fsdecode, found.groups())
    message = commit.partition(b"\n\n")[2]
    is_sealed = message == _with_seal(message.rpartition(f"{_SEAL}: ".encode())[0], tree, parent)
    return is_sealed and address in identity(checkout or NOWHERE, "COMMITTER", deadline)
