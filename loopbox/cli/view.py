"""The live view of a run: a line for each step, with the time and the tokens so far."""

import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from loopbox.agent.events import Called, Compacted, Dropped, Replied, Reported, Returned
from loopbox.agent.messages import Call, ToolResult
from loopbox.agent.model import Remark
from loopbox.agent.tools.box import subject
from loopbox.base.deadline import POLL, Deadline
from loopbox.base.text import count, cut, one_line, some
from loopbox.checks.results import Judgement
from loopbox.record.events import Busy, Checked, Connected, Copied, Entry, Resumed, Started, Synced, ToldOfNoProof
from loopbox.sandbox.policy import Decision

from .screen import VERDICT_STYLES, Part, Screen

if TYPE_CHECKING:
    from rich.live import Live

_ANSWER_TIME = 120


class View:
    """Call it with each entry. On a terminal, inside `spinning`, it also says what it is waiting for."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self._status: Live | None = None
        self._start = self._now = 0.0
        self._tokens = 0
        self._call: Call | None = None
        self._calls_come_late = False
        """Another agent tells of a result only in its next request, if there is one."""

    @contextmanager
    def spinning(self) -> Iterator[None]:
        if not self.screen.is_terminal:
            yield
            return
        from rich.live import Live

        self._status = Live(console=self.screen.console, transient=True, redirect_stdout=False, redirect_stderr=False)
        with self._status:
            yield
        self._status = None

    def __call__(self, entry: Entry) -> None:
        self._start, self._now = self._start or entry.at, entry.at
        match entry.event:
            case Started(id=run_id, kind=kind) if kind != "unrecorded":
                self.screen.line(("run ", "dim"), (run_id, "bold"))
            case Resumed():
                self._start = entry.at
                self.line("resumed")
            case Copied(origin) | Synced(origin) if origin.withheld:
                self.line((f"kept out of the box (see --include): {some(origin.withheld, 5)}", "yellow"))
            case Busy(text):
                self.waiting(text, worth_a_line=True)
            case Connected(model, budget, scripted, agent):
                note = f"for the agent {one_line(agent)}" if agent else f"{budget:,}-token budget"
                self._calls_come_late = bool(agent)
                if scripted:
                    note = "scripted, while the box, the commands and the checks are real"
                self.line("model: ", one_line(model), (f" ({note})", "dim"))
                self.waiting("waiting for the model")
            case Remark(text):
                self.line((text, "yellow"))
            case Decision(host, port, False, why):
                self.line((f"refused {one_line(host)}:{port}: {why}", "yellow"))
            case Checked(patch, judgement) if judgement.results:
                self._checked("checks on the patch: " if patch else "checks before: ", judgement)
                if judgement.advice and not patch:
                    self.line((judgement.advice, "yellow"))
            case ToldOfNoProof():
                self.line(("no proof: the model is asked once for a test that fails without its patch", "yellow"))
            case event:
                self._turn(event)

    def confirm(self, call: Call, why: str, deadline: Deadline) -> bool:
        """Ask the person at the terminal. No answer is a no."""
        if self._status:
            self._status.stop()
        held = call.args.get("cmd") or f"{call.tool} {call.args}"
        self.screen.line((f"Held: {why}.\n", "bold yellow"), cut(str(held), 4000), ("\nRun it? [y/N]", "bold"))
        end, answer = time.monotonic() + _ANSWER_TIME, ""
        while not deadline.over and time.monotonic() < end:
            if select.select([sys.stdin], [], [], POLL)[0]:
                answer = sys.stdin.readline()
                break
        if self._status:
            self._status.start()
        return answer.strip().lower() in ("y", "yes")

    def restart_clock(self) -> None:
        """Times count from the next entry."""
        self._start = 0

    def waiting(self, text: str, *, worth_a_line: bool = False) -> None:
        if self._status:
            from rich.spinner import Spinner
            from rich.text import Text

            self._status.update(Spinner("dots", Text(one_line(text, 70), style="dim")))
        elif worth_a_line:
            self.line((one_line(text, 200), "dim"))

    def line(self, *parts: Part) -> None:
        self.screen.line((f"{self._now - self._start:6.1f}s ", "dim"), *parts)

    def plain_reply(self, turn: int, text: str) -> None:
        """Show a reply that has no calls."""
        self._step(turn, ("reply ", "cyan"), one_line(text, 80) or "(empty)")

    def _turn(self, event: object) -> None:
        match event:
            case Replied(turn, reply):
                self._tokens += reply.usage.input_tokens + reply.usage.output_tokens
                if not reply.calls:
                    self.plain_reply(turn, reply.text)
                for call in reply.calls if self._calls_come_late else ():
                    self._step(turn, *_named(call))
            case Reported(turn, call, result) if not result.ok:
                self._step(turn, *_named(call), _outcome(result))
            case Dropped(name):
                self.line((f"not sent to the model (see --gateway-allow): {one_line(name, 200)}", "dim"))
            case Called(_, call):
                self._call = call
                self.waiting(f"{one_line(call.tool, 30)} {one_line(subject(call), 70)}")
            case Returned(turn, result) if self._call:
                call, self._call = self._call, None
                self._step(turn, *_named(call), _outcome(result))
                self.waiting("waiting for the model")
            case Compacted(tokens_before=before):
                self.line((f"compacted {before:,} tokens of history", "dim"))

    def _checked(self, title: str, judgement: Judgement) -> None:
        if judgement.verdict != "failed":
            old = f", apart from {count(len(judgement.tests_failing), 'old failure')}" * bool(judgement.tests_failing)
            self.line(title, ("pass", VERDICT_STYLES["passed"]), old)
            return
        tests = f" ({count(len(judgement.tests_failing), 'test')})" if judgement.tests_failing else ""
        self.line(
            title, ("fail", VERDICT_STYLES["failed"]), f" {one_line(', '.join(judgement.residual_failing))}{tests}"
        )

    def _step(self, turn: int, *parts: Part) -> None:
        self.line((f"{turn:>2} ", "bold"), *parts, (f"  [{self._tokens:,} tokens]", "dim"))


def _named(call: Call) -> tuple[Part, Part]:
    return (f"{one_line(call.tool, 30)} ", "cyan"), one_line(subject(call), 70)


def _outcome(result: ToolResult) -> Part:
    if not result.ok:
        return f" -> {'killed' if result.kind == 'half_done' else one_line(result.text, 80)}", "red"
    if result.exit_code is not None:
        late = ", timed out" if result.kind == "timed_out" else ""
        return f" -> exit {result.exit_code}{late}", "red" if result.exit_code else "green"
    return (" -> not yet", "red") if result.kind == "objected" else ""
