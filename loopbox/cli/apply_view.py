"""What a person is told once a patch is handed over, by `apply` and in a chat."""

import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from loopbox.agent.stops import FINISHED
from loopbox.base.text import count, one_line
from loopbox.checks.notes import Review, gravest
from loopbox.ops.apply import Delivered
from loopbox.ops.latest import Latest, latest_run_in
from loopbox.record.ledger import Ledger
from loopbox.record.store import find_run
from loopbox.workspaces.patch import listed

from .screen import Screen


def show_delivered(screen: Screen, done: Delivered, ledger: Ledger) -> None:
    record, saved = done.record, ledger.saved
    if record.branch:
        base = f", on top of {done.parent[:12]}" if done.parent else ""
        screen.line(f"Committed run {record.run} to the branch {record.branch} in {record.folder}{base}.")
    else:
        screen.line(f"Changed {count(len(record.files), 'file')} in {record.folder}.")
    removed = [path for path in record.only_copies if not record.files[path][1]]
    for verb, paths in (("Removed", removed), ("Changed", set(record.only_copies).difference(removed))):
        if paths:
            screen.line((f"{verb}, with no copy in git: {listed(paths)}", "yellow"))
    if record.only_copies:
        screen.line(f"The files as they were are kept in {record.before}")
    if done.reverted:
        remedy = "To have it there too, run `loopbox apply` once more."
        screen.line(
            (f"You took the earlier apply out of {listed(done.reverted)}, and it stays out. {remedy}", "yellow")
        )
    if done.unlike_checked and ledger.verdict == "passed":
        screen.line((unlike_checked(done.unlike_checked), "yellow"))
    elif done.verdict != "passed":
        screen.line((f"The patch's verdict is {done.verdict}.", "yellow"))
    if ledger.stop and ledger.stop.reason not in FINISHED:
        screen.line((f"The run stopped short ({ledger.stop.reason}), so its patch may be half done.", "yellow"))
    show_review(screen, saved.review if saved else (), most=20)


def unlike_checked(paths: Collection[str]) -> str:
    return (
        f"The commit claims no pass. The checks ran with uncommitted or other versions of {listed(paths)}. "
        "To check the branch itself, use `loopbox verify --from`."
    )


def show_review(screen: Screen, notes: Sequence[Review], *, most: int, lead: str = "") -> None:
    shown, more = gravest(notes, most)
    for note in shown:
        screen.line((one_line(f"{lead}review {note.path}: {note.why}", 300), "yellow"))
    if more:
        screen.line((f"{lead}and {more:,} more to review, which `loopbox report` lists.", "yellow"))


def chosen_run(name: str | None, repo: Path | None = None) -> Latest:
    chosen = latest_run_in(repo or Path.cwd(), named=bool(repo)) if name is None else Latest(find_run(name), repo)
    if chosen.of_another:
        Screen(sys.stderr).line((f"This repository has no run. This is {chosen.run.path.name}, of another.", "yellow"))
    return chosen
