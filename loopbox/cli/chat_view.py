"""The live view of a chat: that of a run, with the model's words in full as they stream."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from loopbox.agent.events import Prompted, Replied
from loopbox.agent.model import Delta
from loopbox.agent.tools.commands import job_ending
from loopbox.base.text import one_line
from loopbox.record.events import Entry

from .screen import Screen
from .view import View


class ChatView(View):
    """Steps go to `screen` and the model's words to `words`. The spinner gives way to both words and the prompt."""

    def __init__(self, screen: Screen, words: Screen) -> None:
        super().__init__(screen)
        self.words = words
        self._spinner = ExitStack()
        self._working = self._streamed = self._in_line = self._prompting = False
        self._held: list[Entry] = []

    @contextmanager
    def working(self, on: str = "") -> Iterator[None]:
        """Times count from here."""
        self.restart_clock()
        self._working = True
        self._spinner.enter_context(self.spinning())
        if on:
            self.waiting(on)
        try:
            yield
        finally:
            self.rest()

    def rest(self) -> None:
        self._working = self._streamed = False
        self._spinner.close()
        self._end_line()

    @contextmanager
    def prompting(self) -> Iterator[None]:
        """What happens meanwhile is shown afterwards, so that it does not land in the line being typed."""
        self._prompting = True
        try:
            yield
        finally:
            self._prompting = False
            while self._held:
                self(self._held.pop(0))

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        if self._prompting:
            self._held.append(entry)
            return
        if isinstance(event, Delta):
            self._write(event.text)
            return
        if isinstance(event, Replied) and not self._streamed:
            # Some models' words between calls come as the end of their thinking.
            aside = event.reply.reasoning.strip().rpartition("\n")[2] if event.reply.calls else ""
            self._write(event.reply.text or aside)
        self._end_line()
        if isinstance(event, Replied) and self._streamed:
            self._streamed = False
            if self._working:
                self._spinner.enter_context(self.spinning())
        super().__call__(entry)
        if isinstance(event, Prompted):
            for job in event.ended_jobs:
                self.line((one_line(job_ending(job), 200), "yellow"))

    def plain_reply(self, turn: int, text: str) -> None:
        """It is on the screen in full."""

    def _write(self, text: str) -> None:
        text = text.replace("\r", "")
        if not self._streamed:
            text = text.lstrip()
        if text:
            self._spinner.close()
            self._streamed, self._in_line = True, not text.endswith("\n")
            self.words.write(text)

    def _end_line(self) -> None:
        if self._in_line:
            self._in_line = False
            self.words.write("\n")
