"""TOML that anybody may have written. The parser's memory grows with the square of a key's parts."""

import re
import tomllib
from typing import Any, Literal

from .text import without_escapes

QUOTED = "|".join((r'"""[\s\S]*?(?:"{3,5}|\Z)', r"'''[\s\S]*?(?:'{3,5}|\Z)", r'"[^"\n]*+"?', r"'[^'\n]*+'?", r"#.*+"))
"""A pattern for a string or a comment, in text that is `without_escapes`."""
LONGEST_WORD = 1000


class TomlTooCostly(ValueError):
    def __init__(self, limit: Literal["depth", "work", "word"]) -> None:
        super().__init__(limit)
        self.limit = limit

    def __str__(self) -> str:
        return "a number or key is too long" if self.limit == "word" else "its keys have too many dotted parts"


def load_toml(text: str, depth: int = 50, work: int = 2_000_000) -> dict[str, Any]:
    """Raises ValueError for a fault. A key may have `depth` parts, and their squares may add up to `work`."""
    bare = re.sub(QUOTED, "x", without_escapes(text))
    for key in re.finditer(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{2,{depth + 1}}}", bare):
        if (parts := key[0].count(".") + 1) > depth:
            raise TomlTooCostly("depth")
        if (work := work - parts**2) < 0:
            raise TomlTooCostly("work")
    if re.search(rf"\b\w{{{LONGEST_WORD + 1}}}", bare):
        raise TomlTooCostly("word")
    return tomllib.loads(text)
