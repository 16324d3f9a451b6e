"""TOML. The parser's memory grows with the square of a key's parts, so the text is looked over first."""

import re
import tomllib
from typing import Any

from .errors import DocumentError
from .limits import DocumentLimits

_LONGEST_WORD = 1000
_QUOTED = "|".join(
    (
        r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}',
        r"'''(?:[^']++|'(?!''))*+'{0,5}",
        r'"(?:[^"\\\n]++|\\.)*+"?',
        r"'[^'\n]*+'?",
        r"#.*+",
    )
)


def read_toml(text: str, limits: DocumentLimits) -> Any:
    """Raises ValueError for a fault."""
    limits.check_items(text, ",[{.\n", _QUOTED)
    bare = re.sub(_QUOTED, "x", text)
    work = 0
    for key in re.finditer(r"(?:\.[ \t]*+[\w-]++[ \t]*+){2,}+", bare):
        if (parts := key[0].count(".") + 1) > limits.depth:
            raise limits.too_deep()
        if (work := work + parts**2) > limits.items:
            raise limits.too_many_items()
    if re.search(rf"\b\w{{{_LONGEST_WORD + 1}}}", bare):
        problem = f"has a number or key of more than {_LONGEST_WORD:,} characters. Put it in quotes."
        raise DocumentError(limits.name, "too_large", problem)
    return tomllib.loads(text)
