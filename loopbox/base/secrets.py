"""Keeping known values out of text."""

import re
from collections.abc import Iterable

MASK = "***"
SHORTEST_KEY = 12
"""Shorter keys are the dummies that local servers take, such as `none`. Masking those would garble results."""
_SHORTEST_LINE = 8


class Masker:
    """Call it with a text to get the text back with `***` for each of the values."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        whole = {value.strip() for value in values} - {""}
        # A value of several lines, such as a private key, may be printed a line at a time.
        lines = {line.strip() for value in whole for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
        self._pattern = "|".join(map(re.escape, sorted(whole | lines, key=len, reverse=True)))

    def __call__(self, text: str) -> str:
        return re.sub(self._pattern, MASK, text) if self._pattern else text

    def spans(self, data: bytes) -> tuple[tuple[int, int], ...]:
        """Where the values lie in `data`. Whoever has these can mask it later, without knowing the values."""
        pattern = self._pattern.encode(errors="surrogateescape")
        return tuple(match.span() for match in re.finditer(pattern, data)) if pattern else ()


def names_a_key(name: str) -> bool:
    """Of a header or a variable."""
    return bool(re.search("(?i)auth|key|token|secret|cookie|passw", name))
