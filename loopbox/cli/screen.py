"""All that the command line prints goes through here, so that no text can act on the terminal."""

from functools import cached_property
from typing import TYPE_CHECKING, TextIO

from loopbox.base.text import visible

if TYPE_CHECKING:
    from rich.console import Console

Part = str | tuple[str, str]
"""Text, or text and a style."""
VERDICT_STYLES = {
    "passed": "bold green",
    "unfinished": "bold yellow",
    "failed": "bold red",
    "unchanged": "bold yellow",
    "unchecked": "bold yellow",
}
TONE_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "note": ""}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


class Screen:
    """Styled on a terminal, and plain lines anywhere else."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.is_terminal = stream.isatty()

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self.stream, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def line(self, *parts: Part) -> None:
        styled = [(visible(part), "") if isinstance(part, str) else (visible(part[0]), part[1]) for part in parts]
        if self.is_terminal:
            from rich.text import Text

            self.console.print(Text.assemble(*styled))
        else:
            print("".join(text for text, _ in styled), file=self.stream, flush=True)

    def write(self, text: str) -> None:
        """Part of a line, such as a piece of a streamed reply."""
        print(visible(text), end="", file=self.stream, flush=True)

    def table(self, header: list[str], rows: list[list[Part]]) -> None:
        """Columns as wide as their widest cell."""
        cells = [
            [(title, "bold") for title in header],
            *([(c, "") if isinstance(c, str) else c for c in r] for r in rows),
        ]
        widths = [max(len(row[place][0]) for row in cells) + 2 for place in range(len(header) - 1)]
        for row in cells:
            self.line(*((text.ljust(width), style) for (text, style), width in zip(row, [*widths, 0], strict=True)))

    def diff(self, patch: bytes) -> None:
        for line in patch.decode(errors="surrogateescape").removesuffix("\n").split("\n"):
            self.line((line, "bold" if line.startswith(("+++ ", "--- ")) else _DIFF_STYLES.get(line[:1], "")))
