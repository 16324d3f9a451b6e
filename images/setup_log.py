"""What a set-up is doing, for the user who waits. Every text that leaves this module is masked."""

from collections import deque
from contextlib import AbstractContextManager

from loopbox.base.repeating import repeating
from loopbox.base.secrets import Masker
from loopbox.base.text import one_line, readable

from .docker import Progress

_SHOW_EVERY = 2
_LONGEST_LINE = 32_768


class SetupLog:
    def __init__(
        self, command: str, shell_init: str | None, mask: Masker, progress: Progress, doing: str = "Set-up"
    ) -> None:
        self.doing = doing
        self.refused: dict[str, str] = {}
        """Why the proxy refused a connection, by its host and port."""
        self._command, self._waiting_in, self._mask, self._progress = command, shell_init, mask, progress
        self._lines: deque[bytes] = deque(maxlen=200)
        self._unfinished = b""
        self._shown = ""

    def take(self, stream: str, data: bytes) -> None:
        if stream == "stdout":  # That of --shell-init is discarded, so this comes from the command.
            self._waiting_in = None
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[-_LONGEST_LINE:]
        self._lines.extend(line[-_LONGEST_LINE:] for line in lines[-200:] if line.strip())

    def showing(self) -> AbstractContextManager[None]:
        """By the clock and not as output comes, since a set-up that hangs prints nothing."""
        return repeating(self._show, _SHOW_EVERY)

    def status(self) -> str:
        if self._waiting_in:
            return f"Set-up is waiting in --shell-init, which runs before it: {one_line(self._mask(self._waiting_in))}"
        return f"{self.doing}: {one_line(self._mask(readable(self._lines[-1]) if self._lines else self._command))}"

    def tail(self) -> str:
        return "\n".join(self.kept().split("\n")[-25:])[-2000:].strip()

    def kept(self) -> str:
        """More of the end than a person wants to read."""
        return self._mask(readable(b"\n".join([*self._lines, self._unfinished])))[-100_000:].strip()

    def _show(self) -> None:
        if (status := self.status()) != self._shown:
            self._shown = status
            self._progress(status)
