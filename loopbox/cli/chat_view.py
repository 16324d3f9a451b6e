"""The live view of a chat: that of a run, with the model's words in full as they stream."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ..agent.events import Prompted, Replied, Returned
from ..agent.model import Delta
from ..agent.prompts import HALF_DONE
from ..events import Entry
from ..text import one_line
from .screen import Part, Screen
from .view import View

_JOB_ENDED = re.compile(r"^Background job \d+ \(.{0,100}?\) ended with exit code -?\d+", re.MULTILINE | re.DOTALL)


class ChatView(View):
    """Steps go to `screen` and the model's words to `words`. The spinner gives way to both words and the prompt."""

    def __init__(self, screen: Screen, words: Screen) -> None:
        super().__init__(screen)
        self.words = words
        self._spinner = ExitStack()
        self._working = self._streamed = self._in_line = self._replying = self._prompting = False
        self._held: list[Entry] = []

    @contextmanager
    def working(self, on: str = "") -> Iterator[None]:
        """Times count from here."""
        self._start, self._working = 0, True
        self._spinner.enter_context(self.spinning())
        if on:
            self._waiting(on)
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
            self._write(event.reply.text)
        self._end_line()
        if isinstance(event, Replied) and self._streamed:
            self._streamed = False
            if self._working:
                self._spinner.enter_context(self.spinning())
        if isinstance(event, Returned) and event.result.text == HALF_DONE:  # Those words are for the model.
            entry = Entry(entry.at, replace(event, result=replace(event.result, text="killed")))
        self._replying = isinstance(event, Replied)
        super().__call__(entry)
        if isinstance(event, Prompted) and event.by == "loopbox":
            for ended in _JOB_ENDED.findall(event.text):
                self._line((one_line(ended, 200), "yellow"))

    def _step(self, turn: int, *parts: Part) -> None:
        if not self._replying:  # The reply is on the screen in full.
            super()._step(turn, *parts)

    def _write(self, text: str) -> None:
        text = text.replace("\r", "")
        if text := text if self._streamed else text.lstrip():
            self._spinner.close()
            self._streamed, self._in_line = True, not text.endswith("\n")
            self.words.write(text)

    def _end_line(self) -> None:
        if self._in_line:
            self._in_line = False
            self.words.write("\n")
