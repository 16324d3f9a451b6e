"""Trees as plain values: bytes for a file, and a one-item wrapper for a program or a link."""

import os
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.workspaces.patch.apply import plan_apply
from loopbox.workspaces.patch.scratch import scratch_for
from loopbox.workspaces.patch.transaction import transaction


@dataclass(frozen=True)
class Program:
    data: bytes


@dataclass(frozen=True)
class Link:
    target: str


def plant(folder, files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(value, Link):
            path.symlink_to(value.target)
        elif value is not None:
            path.write_bytes(value.data if isinstance(value, Program) else value)
            path.chmod(0o755 if isinstance(value, Program) else 0o644)
    return Path(folder)


def files_in(folder):
    found = {}
    for path in Path(folder).rglob("*"):
        name = str(path.relative_to(folder))
        if name.split("/")[0] == ".git":
            continue
        if path.is_symlink():
            found[name] = Link(os.readlink(path))
        elif path.is_file():
            found[name] = Program(path.read_bytes()) if path.stat().st_mode & 0o100 else path.read_bytes()
    return found


def patch_of(baseline, tree, **options):
    return baseline.patch(tree, deadline=Deadline(), **options)


def numbered(**replaced):
    """Twenty lines. `numbered(n3="x")` has x as its third."""
    return "".join(replaced.get(f"n{n}", f"line {n}") + "\n" for n in range(1, 21)).encode()


def apply_to(folder, baseline, patch, earlier=b""):
    """`patch` is bytes, and `baseline` what it was made against. Returns the plan that was carried out."""
    with scratch_for(baseline.git_dir, Deadline()) as scratch, transaction(folder, Deadline()) as changing:
        plan = plan_apply(scratch, patch, folder, earlier)
        changing.commit(plan.swaps, scratch.blob, Deadline())
    return plan
