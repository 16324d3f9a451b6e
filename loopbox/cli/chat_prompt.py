"""Waiting for a chat's next line: in a line editor on a terminal, and from plain stdin anywhere else."""

import asyncio
import os
import select
import sys
from collections.abc import Callable, Iterable

from loopbox.base.deadline import POLL, Cancelled, Deadline
from loopbox.settings.documents import decode

from .screen import Screen

PROMPT = "loopbox> "

HasNews = Callable[[], bool]
ReadLine = Callable[[Deadline, HasNews], str | None]
"""Returns None as soon as there is news. Raises EOFError at the end of input, and Cancelled."""


def line_reader(screen: Screen, words: Iterable[str], longest: int) -> ReadLine:
    if os.isatty(0) and screen.is_terminal and os.environ.get("TERM") not in ("dumb", "unknown"):
        return _Editor(words).read
    return _Lines(screen, longest).read


class _Editor:
    def __init__(self, words: Iterable[str]) -> None:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.completion import WordCompleter
        from prompt_toolkit.key_binding import KeyBindings
        from prompt_toolkit.output.vt100 import Vt100_Output
        from prompt_toolkit.shortcuts import CompleteStyle

        output = Vt100_Output.from_pty(sys.stderr, term=os.environ.get("TERM"))
        output.enable_cpr = False  # Asking where the cursor is serves only menus, and stalls if there is no answer.
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._prompt: PromptSession[str] = PromptSession(
            [("bold", PROMPT)],
            completer=WordCompleter(list(words), sentence=True),
            complete_style=CompleteStyle.READLINE_LIKE,
            key_bindings=keys,
            output=output,
        )

    def read(self, deadline: Deadline, has_news: HasNews) -> str | None:
        app = self._prompt.app

        async def look_out() -> None:
            try:
                while not deadline.over and (app.current_buffer.text or not has_news()):
                    await asyncio.sleep(POLL)
                deadline.check()
                raise _News
            except (Exception, Cancelled) as error:
                if not app.is_done:
                    app.erase_when_done = True
                    app.exit(exception=error)

        def begin() -> None:
            app.erase_when_done = False
            app.create_background_task(look_out())

        try:
            return self._prompt.prompt(pre_run=begin, handle_sigint=False, set_exception_handler=False)
        except _News:
            return None
        except KeyboardInterrupt:
            raise Cancelled("interrupted") from None


class _News(Exception):
    """News came while nothing was typed."""


class _Lines:
    def __init__(self, screen: Screen, longest: int) -> None:
        self._screen, self._longest = screen, longest
        self._pending, self._ended = b"", False

    def read(self, deadline: Deadline, has_news: HasNews) -> str | None:
        typed = os.isatty(0)
        if typed:
            self._screen.write(PROMPT)
        while b"\n" not in self._pending and not self._ended:
            deadline.check()
            if select.select([0], [], [], POLL)[0]:
                data = os.read(0, 65536)
                # Of an endless line, only enough is kept to have it refused as too long.
                self._pending, self._ended = self._pending[: self._longest + 8] + data, not data
            elif has_news():
                return None
        if not self._pending:
            raise EOFError
        line, _, self._pending = self._pending.partition(b"\n")
        text = decode(line.removesuffix(b"\r"), "The line")
        if text.strip() and not typed:
            self._screen.line((PROMPT, "bold"), text[:2000])
        return text
