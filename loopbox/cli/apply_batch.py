"""`loopbox apply --batch`: the preview, the question, and a line for each branch."""

import json
import sys
from pathlib import Path

import typer

from loopbox.base.deadline import Deadline
from loopbox.base.errors import LoopboxError
from loopbox.base.text import count, one_line
from loopbox.batch.branches import Branch, make_branch, plan_branches

from .screen import Part, Screen


def apply_batch(folder: Path, name: str, *, yes: bool, as_json: bool) -> int:
    """The exit status: 1 if a passed patch is not on its branch afterwards."""
    screen, deadline = Screen(sys.stderr if as_json else sys.stdout), Deadline()
    planned = plan_branches(folder, name, deadline)
    made = [branch for branch in planned if branch.exists]
    wanted = [branch for branch in planned if not (branch.exists or branch.obstacle)]
    if planned:
        screen.table(["JOB", "PATCH", "BRANCH", "REPOSITORY"], list(map(_preview, planned)))
    else:
        screen.line("No job of this batch has passed with a patch, so there is nothing to commit.")
    for branch in wanted:
        for note in branch.receipt.review[:5]:
            screen.line((one_line(f"{branch.job}: review {note.path}: {note.why}", 300), "yellow"))
    if wanted and not (yes or (sys.stdin.isatty() and typer.confirm("Commit these?", err=True))):
        screen.line("Nothing was committed. To commit these, add --yes.")
        wanted = []
    for branch in wanted:
        try:
            make_branch(branch, deadline)
            made.append(branch)
        except (LoopboxError, OSError) as error:
            screen.line((f"{one_line(branch.job)}: {error}", "red"))
    if made or wanted:
        screen.line(f"On a branch: {len(made):,} of {count(len(planned), 'passed job')}.")
    if as_json:
        print(json.dumps([{"job": one.job, "repo": str(one.repo), "branch": one.name} for one in made], indent=2))
    return int(len(made) < len(planned))


def _preview(branch: Branch) -> list[Part]:
    receipt = branch.receipt
    size = f"{count(len(receipt.files_changed), 'file')}, +{receipt.lines_added} -{receipt.lines_removed}"
    where: Part = one_line(str(branch.repo), 300) + " (already there)" * branch.exists
    if branch.obstacle:
        where = (one_line(branch.obstacle, 400), "red")
    return [one_line(branch.job, 40), size, branch.name, where]
