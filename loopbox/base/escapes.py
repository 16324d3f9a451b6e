"""Output of a program in a box, made fit for a real terminal: it may draw on the screen, and nothing else.

What is let through is listed. So the clipboard, titles, links, file transfers, printing and window commands are not.
"""

import codecs
import re

_LONGEST = 1 << 16
_SCREEN = re.compile(r"\x1b\[\?(?:[\d;]*;)?(?:47|104[79])(?:;[\d;]*)?([hl])")
_AS_FOUND = b"\x1b7\x1b[r\x1b8\x1b[0m\x0f\x1b(B\x1b[?25h\x1b[?7h\x1b[?1l\x1b>\x1b[?1000;1002;1003;1004;1006;2004l"
_TOKEN = re.compile(
    r"(?P<drawing>\x1b\[[0-?]{0,256}+[ -/]{0,2}+[@-hj-su-~]|\x1b[()][0AB]|\x1b[78=>DEHMc])"
    r"|(?P<unfinished>\x1b(?:\[[0-?]*+[ -/]*+|[()]|[\]PX^_k][^\x07\x1b]*+\x1b?)?\Z)"
    r"|\x1b\[[0-?]*+[ -/]*+[@-~]|\x1b[\]PX^_k][^\x07\x1b]*+(?:\x07|\x1b\\)"
    r"|[\x1b\x05\x80-\x9f]"
)


class Drawing:
    """Call it with each piece of one stream."""

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._held = ""
        self._other_screen = False

    def __call__(self, data: bytes) -> bytes:
        text, self._held = self._held + self._decode(data), ""
        return _TOKEN.sub(self._kept, text).encode()

    def ending(self) -> bytes:
        """Puts back what a program may have left changed: the screen, its margins, colours, keys and the mouse."""
        return b"\x1b[?1049l" * self._other_screen + _AS_FOUND

    def _kept(self, token: re.Match[str]) -> str:
        if token["unfinished"] and len(token[0]) < _LONGEST:
            self._held = token[0]
        if switch := _SCREEN.fullmatch(token["drawing"] or ""):
            self._other_screen = switch[1] == "h"
        return token["drawing"] or ""
