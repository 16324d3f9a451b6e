"""What a person is told once a patch is handed over, by `apply` and in a chat."""

from collections.abc import Collection, Sequence

from loopbox.agent.stops import FINISHED
from loopbox.base.text import count, one_line
from loopbox.checks.notes import Review, gravest
from loopbox.ops.apply import Delivered
from loopbox.ops.undo import TakenBack
from loopbox.record.ledger import PATCH_FILE, Ledger
from loopbox.workspaces.patch import listed
from loopbox.workspaces.patch.undo import Changed

from .screen import Screen


def show_delivered(screen: Screen, done: Delivered, ledger: Ledger) -> None:
    record = done.record
    if record.branch:
        screen.line(f"Committed run {record.run} to {_branch(done)}.")
    else:
        screen.line(f"Changed {count(len(record.files), 'file')} in {record.folder}.")
    removed = [path for path in record.only_copies if not record.files[path][1]]
    for verb, paths in (("Removed", removed), ("Changed", set(record.only_copies).difference(removed))):
        if paths:
            screen.line((f"{verb}, with no copy in git: {listed(paths)}", "yellow"))
    if record.only_copies:
        screen.line(f"The files as they were are kept in {record.before}")
    _show_caveats(screen, done, ledger)


def show_preview(screen: Screen, done: Delivered, ledger: Ledger) -> None:
    record = done.record
    if record.branch:
        screen.line(f"Would commit run {record.run} to {_branch(done)}.")
    else:
        screen.line(f"Would change {count(len(record.files), 'file')} in {record.folder}:")
        _show_files(screen, record.files, record.only_copies)
    _show_caveats(screen, done, ledger)


def show_taken_back(screen: Screen, taken: TakenBack, *, dry_run: bool) -> None:
    record, verb = taken.record, "Would take back" if dry_run else "Took back"
    what = f"the apply of run {one_line(record.run)} to {record.folder}"
    if taken.needless:
        screen.line(f"Nothing is left of {what}, so nothing changes." + " It now counts as undone." * (not dry_run))
    elif record.branch:
        screen.line(f"{verb} {what}, by removing the branch {record.branch} ({str(record.commit)[:12]}).")
    else:
        screen.line(f"{verb} {what}:")
        _show_files(screen, taken.files)
        screen.line((f"The patch is kept in {record.path / PATCH_FILE}", "dim"))


def _branch(done: Delivered) -> str:
    base = f", on top of {done.parent[:12]}" if done.parent else ""
    return f"the branch {done.record.branch} in {done.record.folder}{base}"


def _show_files(screen: Screen, files: Changed, only_copies: Collection[str] = ()) -> None:
    for path, (was, now) in files.items():
        warning = "  (no copy in git)" if path in only_copies else ""
        screen.line(f"  {'M' if was and now else 'A' if now else 'D'} {one_line(path, 4096)}", (warning, "yellow"))


def _show_caveats(screen: Screen, done: Delivered, ledger: Ledger) -> None:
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
    show_review(screen, ledger.saved.review if ledger.saved else (), most=20)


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
