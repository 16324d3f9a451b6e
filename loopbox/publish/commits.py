"""The one commit that is pushed, in a repository of its own, whose parent is the tip of the remote's base.

Its last trailer is a digest of its message, tree and parent. So any clone can tell whether it was amended or rebased.
"""

import hashlib
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.ops.apply import Delivery
from loopbox.workspaces.git import DIFF, Git
from loopbox.workspaces.patch import listed
from loopbox.workspaces.patch.attributes import Attributes
from loopbox.workspaces.patch.commit import CommitPlan, as_message, make_tree
from loopbox.workspaces.patch.merge import Conflict
from loopbox.workspaces.patch.parent import Parent
from loopbox.workspaces.patch.scratch import Scratch, scratch_for
from loopbox.workspaces.store.layers import Edits

_SEAL = "Loopbox-Seal"


class Missing(Conflict):
    """The patch builds on what may be the user's own work."""


@dataclass(frozen=True)
class Base:
    git: Git
    """It has the commit, and is this job's own."""
    commit: str
    tree: str


@dataclass(frozen=True)
class Merged:
    base: Base
    tree: str
    paths: tuple[str, ...]
    """From the top of the repository."""
    as_checked: bool

    def patch(self, folder: str, deadline: Deadline) -> bytes:
        within = [f"--relative={folder}/"] if folder else []
        return self.base.git(*DIFF, "--text", *within, self.base.tree, self.tree, deadline=deadline)


def merged_onto(base: Base, work: Delivery, deadline: Deadline) -> Merged:
    """Only the patch goes onto the base, and nothing else of the run's baseline. Raises Conflict."""
    with scratch_for(work.baseline, deadline) as scratch:
        edits, as_checked = scratch.edits_of(work.patch), True
        converted = any(path.endswith(".gitattributes") for path in (*scratch.baseline.files, *edits))
        if scratch.baseline.tree != base.tree or converted:
            edits, as_checked = _carried_over(scratch, base, work, edits)
        plan = CommitPlan(base.git, os.urandom(8).hex(), base.commit, edits, ())
        return Merged(base, make_tree(scratch, plan), tuple(edits), as_checked)


def _carried_over(scratch: Scratch, base: Base, work: Delivery, wanted: Edits) -> tuple[Edits, bool]:
    origin, start = work.ledger.origin, work.start()
    assert origin
    lead = f"{origin.prefix}/" if origin.prefix else ""
    parent = Parent(
        Attributes(scratch, base.git, lead, start.from_commit), Path(origin.root or base.git.directory), base.commit
    )
    # A patch that moves or copies a file that only the user has would carry all of it along.
    files, written = scratch.baseline.files, {entry.oid for entry in wanted.values() if entry}
    there = {name.removeprefix(lead) for name in parent.load([lead + path for path in wanted])}
    if origin.root and any(wanted.values()) and (only_here := (wanted.keys() & files.keys()) - there):
        raise Missing(f"It changes {listed(only_here)}, which the remote does not have", only_here)
    edits, merged = parent.take(wanted, at_start=False)
    unlike = parent.unlike_baseline(wanted, start.kept_out)
    same = (path for path in unlike if path in files and files[path].oid in written)
    if origin.root and (copied := [path for path in same if scratch.baseline.size(files[path])]):
        raise Missing(f"It copies {listed(copied)}, which the remote does not have as it is here", copied)
    submodules_may_differ = parent.submodules and base.commit != origin.commit
    return {lead + path: entry for path, entry in edits.items()}, not (merged or unlike or submodules_may_differ)


def sealed(merged: Merged, message: str) -> bytes:
    return _with_seal(as_message(message), merged.tree, merged.base.commit)


def _with_seal(message: bytes, tree: str, parent: str) -> bytes:
    digest = hashlib.sha256(message + f"{tree} {parent}".encode()).hexdigest()[:32]
    return message + f"{_SEAL}: {digest}\n".encode()


def write_commit(merged: Merged, message: str, settings: Mapping[str, str], deadline: Deadline) -> str:
    people = "".join(
        f"{role} {identity(role, settings)} {int(time.time())} +0000\n" for role in ("author", "committer")
    )
    data = os.fsencode(f"tree {merged.tree}\nparent {merged.base.commit}\n{people}\n") + sealed(merged, message)
    return (
        merged.base.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=data, deadline=deadline).decode().strip()
    )


def is_untouched(commit: bytes, settings: Mapping[str, str]) -> bool:
    """Whether this user's loopbox made it, just as it is."""
    found = re.match(rb"tree (\w+)\nparent (\w+)\nauthor .*\ncommitter .*(<.*>) ", commit)
    own = os.fsencode(identity("committer", settings))
    message = commit.partition(b"\n\n")[2]
    unsealed = message.rpartition(f"{_SEAL}: ".encode())[0]
    return bool(
        found and own.endswith(found[3]) and message == _with_seal(unsealed, *map(bytes.decode, found.group(1, 2)))
    )


def identity(role: str, settings: Mapping[str, str]) -> str:
    def part(name: str, default: str) -> str:
        given = (
            os.environ.get(f"GIT_{role}_{name}".upper())
            or settings.get(f"{role}.{name}")
            or settings.get(f"user.{name}")
        )
        return re.sub(r"[<>\n]", "", given or "").strip() or default

    return f"{part('name', 'loopbox')} <{part('email', 'loopbox@localhost')}>"
