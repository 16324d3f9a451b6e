"""Output of a program in a box, made fit for a real terminal: it may draw on the screen, and nothing else.

What is let through is listed. So the clipboard, titles, links, file transfers, printing and window commands are not.
"""

import codecs
import re

_LONGEST = 1 << 16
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

    def __call__(self, data: bytes) -> bytes:
        text, self._held = self._held + self._decode(data), ""
        return _TOKEN.sub(self._kept, text).encode()

    def _kept(self, token: re.Match[str]) -> str:
        if token["unfinished"] and len(token[0]) < _LONGEST:
            self._held = token[0]
        return token["drawing"] or ""
