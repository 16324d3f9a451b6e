"""TOML that anybody may have written. The parser's memory grows with the square of a key's parts."""

import re
import tomllib
from typing import Any

QUOTED = "|".join(
    (
        r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}',
        r"'''(?:[^']++|'(?!''))*+'{0,5}",
        r'"(?:[^"\\\n]++|\\.)*+"?',
        r"'[^'\n]*+'?",
        r"#.*+",
    )
)
"""A pattern for a string or a comment."""


class KeyTooDeep(ValueError):
    pass


def load_toml(text: str, depth: int = 50) -> dict[str, Any]:
    """Raises ValueError for a fault."""
    if re.search(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{depth}}}+", re.sub(QUOTED, "x", text)):
        raise KeyTooDeep(f"a key has more than {depth} parts")
    return tomllib.loads(text)
