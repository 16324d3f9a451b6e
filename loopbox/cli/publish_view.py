"""`publish` and `status` at the terminal: the preview, the question, and a line for each job."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from loopbox.base.errors import InputError
from loopbox.base.text import count, one_line, some
from loopbox.publish.context import Context
from loopbox.publish.execute import execute
from loopbox.publish.plan import Blocked, Plan, plan_all
from loopbox.record.published import Publication, totals_text
from loopbox.record.store import RunFolder
from loopbox.report.results import read_batch, read_results

from .apply_view import show_review
from .choosing import chosen_run
from .question import agreed
from .screen import Part, Screen

T = TypeVar("T")
_STYLES = {"merged": "green", "conflicting": "red", "failing": "red", "unpublished": "yellow", "closed": "dim"}
_FIELDS = {"job", "branch", "base", "remote", "state", "commit", "number", "url", "conflicts", "ci", "problem"}
_BEFORE_THE_PUSH = {"check": ("merge", "check again"), "repair": ("repair",)}


def chosen_folder(run: str | None, batch: Path | None) -> Path:
    if not batch:
        return chosen_run(run).run.path
    if run:
        raise InputError("--batch stands for all its jobs, and takes no run.")
    read_batch(batch)  # Refuses a folder that is no batch's.
    return batch


class Publisher:
    """`publish` and `withdraw` return the exit status."""

    def __init__(self, screen: Screen, *, yes: bool, dry_run: bool, as_json: bool) -> None:
        self._screen, self._yes, self._dry_run, self._as_json = screen, yes, dry_run, as_json
        self._lock = threading.Lock()

    def say(self, text: str) -> None:
        with self._lock:
            self._screen.line((one_line(text, 1000), "dim"))

    def publish(self, context: Context, branch: str | None, run: RunFolder | None) -> int:
        screen, plans = self._screen, plan_all(context, context.branch_name(branch), run)
        blocked = {plan.record.job: plan.why for plan in plans if isinstance(plan, Blocked)}
        if possible := [plan for plan in plans if isinstance(plan, Plan)]:
            screen.table(["JOB", "PATCH", "WHERE", "WHAT"], list(map(_preview, possible)))
        elif not plans:
            screen.line("No job has passed with a patch. If the batch had no checks, add --allow-unchecked.")
        if plans and not run:
            planned = {plan.record.job for plan in plans}
            if others := [result.job for result in read_results(context.folder) if result.job not in planned]:
                screen.line((f"Left out, with no patch that passed: {some(others, 10)}.", "yellow"))
        for plan in possible:
            if plan.merged:
                review = plan.work.ledger.receipt(None).review
                show_review(screen, review, most=5, lead=f"{one_line(plan.record.job)}: ")
        show_problems(screen, blocked.items())
        if not self._agreed(context, "published", asks=any(plan.step != "nothing" for plan in possible)):
            self._print(plan.record.model_copy(update={"problem": blocked.get(plan.record.job)}) for plan in plans)
            return int(bool(blocked) or not self._dry_run)
        return self._each(context, execute, plans, already_shown=blocked)

    def withdraw(self, context: Context, branch: str | None) -> int:
        from loopbox.publish.follow import refreshed, withdrawn

        name = context.branch_name(branch)
        out = [one for one in context.records.values() if one.name == name and one.commit and one.state != "merged"]
        out = context.each(lambda one: one if one.number else refreshed(context, one)[0], out)
        if not out:
            self._screen.line(f"Nothing is out on {one_line(name)}.")
        else:
            self._screen.table(
                ["JOB", "WOULD CLOSE", "AND DELETE"], [[one_line(r.job), r.url or "", r.branch] for r in out]
            )
        if not self._agreed(context, "closed", asks=bool(out)):
            self._print(out)
            return int(not self._dry_run)
        return self._each(context, withdrawn, out)

    def _agreed(self, context: Context, done: str, *, asks: bool) -> bool:
        if self._dry_run:
            self._screen.line(f"This was a dry run. Nothing was {done}.")
            return False
        return self._yes or not asks or agreed(self._screen, done, context.deadline)

    def _each(
        self,
        context: Context,
        work: Callable[[Context, T], Publication],
        items: Sequence[T],
        already_shown: Container[str] = (),
    ) -> int:
        def shown(item: T) -> Publication:
            record = work(context, item)
            if not record.problem or (record.url and record.job not in already_shown):
                with self._lock:
                    self._screen.line(
                        standing(record, 12), one_line(record.job, 60), f"  {record.url or record.branch}"
                    )
            return record

        records = context.each(shown, items)
        problems = [(one.job, one.problem) for one in records if one.problem and one.job not in already_shown]
        show_problems(self._screen, problems)
        if len(records) > 1:
            self._screen.line(f"{count(len(records), 'job')}: {totals_text(records)}.")
        self._print(records)
        return int(any(record.problem for record in records))

    def _print(self, records: Iterable[Publication]) -> None:
        if self._as_json:
            print_json(records)


def print_json(records: Iterable[Publication]) -> None:
    print(json.dumps([{**one.model_dump(include=_FIELDS), "status": one.standing} for one in records], indent=2))


def standing(record: Publication, width: int = 0) -> Part:
    return record.standing.ljust(width), _STYLES.get(record.standing, "")


def show_problems(screen: Screen, problems: Iterable[tuple[str, str]]) -> None:
    """Each once, however many jobs have it."""
    jobs = defaultdict(list)
    for job, problem in problems:
        jobs[problem].append(job)
    for problem, names in jobs.items():
        screen.line((f"{some(names, 5)}: {one_line(problem, 1000)}", "red"))


def _preview(plan: Plan) -> list[Part]:
    record, saved = plan.record, plan.work.ledger.saved
    size = f"{count(len(saved.files_changed), 'file')}, +{saved.added} -{saved.removed}" if saved else ""
    where = one_line(f"{record.remote} {record.branch} -> {record.base}", 300)
    return [one_line(record.job, 40), size, where, plan.why if plan.step == "nothing" else _actions(plan)]


def _actions(plan: Plan) -> str:
    actions, target = [*_BEFORE_THE_PUSH.get(plan.step, ())], plan.target
    if plan.step != "describe":
        actions.append("push to your fork" if target.uses_fork else "push")
    if target.on_forge:
        actions.append(f"keep #{target.pull.number} up to date" if target.pull else "open a pull request")
    return ", ".join(actions) or "It is up to date."
