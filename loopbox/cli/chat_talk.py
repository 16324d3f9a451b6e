"""A chat at the terminal: read a line, act on it, repeat.

While a person is at the prompt, Ctrl-C ends only the work in progress. Every other signal ends the run.
"""

import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from loopbox.agent.stops import FINISHED, Stop
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, ModelError
from loopbox.base.signals import interruptible
from loopbox.base.text import count, one_line
from loopbox.chat.chat import Chat
from loopbox.chat.lifecycle import Talk
from loopbox.ops.handover import HeldBack
from loopbox.record.receipt import Receipt, to_json
from loopbox.runner.run import Caller
from loopbox.workspaces.patch.merge import Conflict

from .chat_commands import NAMES, Commands
from .chat_prompt import ReadLine, line_reader
from .chat_view import ChatView
from .screen import Screen
from .summary import summarise

_COMMAND = re.compile(r"(/[A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_PARTLY_APPLIED = "Your checkout has the patch as it was at the last /apply. `loopbox apply` brings what is new since."


def chat_at_terminal(run_chat: Callable[[Caller, Talk], Receipt], first: str, *, as_json: bool) -> int:
    """The exit status. `first` is an instruction, or empty."""
    progress = Screen(sys.stderr)
    view = ChatView(progress, progress if as_json else Screen(sys.stdout))
    attended, applied = os.isatty(0), b""
    person = _Talk(view, attended, first)

    with interruptible() as deadline, ExitStack() as outside:

        def talk(chat: Chat) -> Stop | None:
            nonlocal applied
            outside.close()
            stop = person.until_the_end(chat)
            applied = chat.applied.data if stop else b""
            outside.enter_context(view.working())
            return stop

        outside.enter_context(view.working())
        receipt = run_chat(Caller(deadline, view, view.confirm if attended else None), talk)
    with suppress(OSError):  # After a hang-up, the receipt on disk is all there is.
        summarise(view.words, receipt)
        if applied and receipt.dir and receipt.patch and (receipt.dir / receipt.patch).read_bytes() != applied:
            progress.line((_PARTLY_APPLIED, "yellow"))
    if as_json:
        print(to_json(receipt))
    return receipt.exit_status


class _Talk:
    _chat: Chat
    _read: ReadLine

    def __init__(self, view: ChatView, attended: bool, first: str) -> None:
        self._view, self._attended = view, attended
        self._first: str | None = first
        """None once the talk has begun."""
        self._current = Deadline()
        """That of the work in progress, or of the wait at the prompt."""
        self._stop: Stop | None = None
        """Why the last instruction stopped short, if it did."""

    def until_the_end(self, chat: Chat) -> Stop | None:
        """None if the talk is to go on in another chat."""
        self._chat, self._job, self._stopper = chat, chat.run.job, chat.run.stopper
        first, self._first = self._first, None
        with self._own_ctrl_c():
            try:
                if first is not None:
                    self._begin(first)
                while self._next():
                    self._stopper.check()
                    if chat.moved:
                        return None
            except EOFError:
                if self._stop and not self._attended and self._stop.reason not in FINISHED:
                    return self._stop  # A script has not read what went wrong, so its exit status must tell.
            finally:
                if self._attended and not os.isatty(0):  # The terminal is gone, and its SIGHUP may come late.
                    self._chat.run.caller.deadline.interrupt()
        self._stopper.check()
        last = self._chat.last_stop
        return Stop("done", last.text if last and last.reason in FINISHED else "The chat was ended.")

    def _begin(self, first: str) -> None:
        self._read = line_reader(self._view.screen, NAMES, self._job.max_task_size)
        if opened := self._chat.run.transcript.opened:
            last = [opened.task, *self._chat.run.transcript.instructions][-1]
            self._view.screen.line(("The last instruction was: ", "dim"), one_line(last, 200))
        if self._attended:
            self._view.screen.line(("Say what to do. /help lists the commands, and Ctrl-D leaves.", "dim"))
        if first.strip():
            self._converse(partial(self._chat.instruct, first))

    def _next(self) -> bool:
        """False to leave."""
        self._current = Deadline(parent=self._stopper)
        try:
            with self._view.prompting():
                line = self._read(self._current, lambda: self._chat.report_ended_jobs(self._stopper))
            self._chat.require_short(line or "")
        except Cancelled:
            self._stopper.check()
            self._view.screen.line(("Ctrl-D or /quit leaves.", "dim"))
            return True
        except InputError as error:
            self._view.screen.line(("error: ", "bold red"), str(error))
            return True
        if line is None:
            if self._chat.may_wake:
                self._converse(self._chat.work)
        elif command := _COMMAND.fullmatch(line.rstrip()):
            if command[0].lower() in ("/quit", "/exit"):
                return False
            self._command(command[1].lower(), command[2] or "")
        elif line.startswith("!"):
            self._command("!", line[1:].strip())
        elif line.strip():
            self._converse(partial(self._chat.instruct, line.strip()))
        return True

    def _converse(self, work: Callable[[Deadline], Stop]) -> None:
        self._stop = None
        with self._attempt() as deadline, self._view.working("waiting for the model"):
            stop = work(deadline)
            self._view.rest()
            if stop.reason == "done":
                self._view.words.line(("Done. ", "bold green"), stop.text)
            elif stop.reason not in FINISHED:
                self._stop = self._stopped(stop)

    def _command(self, name: str, rest: str) -> None:
        view, before = self._view, self._stop
        # Only what shares the spinner's console can be printed above it.
        screen = view.screen if view.words.is_terminal and view.screen.is_terminal else view.words
        with self._attempt() as deadline, view.working():
            Commands(self._chat, screen, deadline)(name, rest)
        self._stop = before

    @contextmanager
    def _attempt(self) -> Iterator[Deadline]:
        """Work that may fail or be stopped without ending the chat."""
        self._current = Deadline(self._job.max_seconds, self._stopper)
        try:
            yield self._current
        except Cancelled as error:
            self._stopper.check()
            if error.cause == "interrupted":
                self._view.screen.line(("Stopped.", "yellow"), " What next?")
            else:
                late = f"That took its {self._job.max_seconds:g} s (--max-seconds)."
                self._stop = self._stopped(Stop("max_seconds", late))
        except ModelError as error:
            self._stop = self._stopped(Stop("model_error", self._chat.run.mask(str(error)), error.lasting))
        except (InputError, HeldBack, Conflict) as error:
            self._view.screen.line(("error: ", "bold red"), str(error))

    def _stopped(self, stop: Stop) -> Stop:
        used = f'The model used its {count(self._job.max_turns, "turn")} (--max-turns). Say "go on" for more.'
        self._view.screen.line((f"{stop.reason}: ", "bold red"), used if stop.reason == "max_turns" else stop.text)
        return stop

    @contextmanager
    def _own_ctrl_c(self) -> Iterator[None]:
        """With lines from a pipe, nobody is there to say what should come next, so Ctrl-C still ends the run."""
        previous = signal.getsignal(signal.SIGINT)
        if self._attended:
            signal.signal(signal.SIGINT, lambda number, frame: self._current.interrupt())
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
