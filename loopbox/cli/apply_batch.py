"""`loopbox apply --batch`: the preview, the question, and a line for each branch."""

import json
import sys
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import LoopboxError
from loopbox.base.signals import interruptible
from loopbox.base.text import count, one_line
from loopbox.batch.branches import Base, Branch, make_branch, plan_branches

from .apply_view import show_review, unlike_checked
from .question import agreed
from .screen import Part, Screen

UNCHECKED_HINT = " If it had no checks, add --allow-unchecked."


def apply_batch(
    folder: Path, name: str, *, force: bool, allow_unchecked: bool, yes: bool, as_json: bool, dry_run: bool
) -> int:
    """The exit status: 1 if a passed patch is not on its branch afterwards."""
    screen = Screen(sys.stderr if as_json else sys.stdout)
    planned = plan_branches(folder, name, Deadline(), force=force, allow_unchecked=allow_unchecked)
    made = [branch for branch in planned if branch.exists]
    wanted = [branch for branch in planned if not (branch.exists or branch.obstacle)]
    if planned:
        screen.table(["JOB", "PATCH", "BRANCH", "BASE", "REPOSITORY"], list(map(_preview, planned)))
    else:
        screen.line(
            "No job of this batch has passed with a patch, so there is nothing to commit.",
            UNCHECKED_HINT * (not allow_unchecked),
        )
    for branch in wanted:
        lead = f"{one_line(branch.job)}: "
        if branch.unlike_checked:
            screen.line((lead + unlike_checked(branch.unlike_checked), "yellow"))
        show_review(screen, branch.receipt.review, most=5, lead=lead)
    if dry_run:
        screen.line("This was a dry run. Nothing was committed.")
        planned, wanted = [branch for branch in planned if branch not in wanted], []
    if wanted and not (yes or agreed(screen, "committed")):
        wanted = []
    with interruptible() as deadline:
        for branch in wanted:
            try:
                make_branch(branch, deadline, force=force)
                made.append(branch)
            except (LoopboxError, OSError) as error:
                screen.line((f"{one_line(branch.job)}: {error}", "red"))
    if (made or wanted) and not dry_run:
        screen.line(f"On a branch: {len(made):,} of {count(len(planned), 'job' if allow_unchecked else 'passed job')}.")
    if as_json:
        rows = [{"job": b.job, "repo": str(b.repo), "branch": b.name, "base": b.base and b.base.commit} for b in made]
        print(json.dumps(rows, indent=2))
    return int(len(made) < len(planned))


def _preview(branch: Branch) -> list[Part]:
    receipt = branch.receipt
    size = f"{count(len(receipt.files_changed), 'file')}, +{receipt.lines_added} -{receipt.lines_removed}"
    where: Part = one_line(str(branch.repo), 300) + " (already there)" * branch.exists
    if branch.obstacle:
        where = (one_line(str(branch.obstacle), 400), "red")
    return [one_line(branch.job, 40), size, branch.name, _base(branch.base), where]


def _base(base: Base | None) -> Part:
    if base is None:
        return ""
    text = f"{base.commit[:12]} {one_line(base.branch, 40)}".rstrip()
    return (f"{text}, {count(base.unpushed, 'unpushed commit')}", "yellow") if base.unpushed else text
