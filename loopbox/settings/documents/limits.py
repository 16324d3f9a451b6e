"""How large, deep and crowded a file may be. Each limit is checked before the time or memory is spent."""

import os
import re
from dataclasses import dataclass
from itertools import islice

from loopbox.base.errors import InputError
from loopbox.base.text import one_line, without_escapes

from .errors import DocumentError, line_at

MB = 1024**2
MAX_BYTES = 64 * MB
MAX_DEPTH = 50
MAX_ITEMS = 2_000_000
SIZE_VARIABLE = "LOOPBOX_MAX_FILE_SIZE"
DEPTH_VARIABLE = "LOOPBOX_MAX_DEPTH"


@dataclass(frozen=True)
class DocumentLimits:
    """The limits on one document, which errors call `name`."""

    name: str
    size: int
    depth: int

    @property
    def items(self) -> int:
        """An item takes far more memory than its few bytes in the file, so size alone does not bound the cost."""
        return max(MAX_ITEMS, MAX_ITEMS * self.size // MAX_BYTES)

    def check_items(self, text: str, marks: str, quoted: str) -> None:
        """Count the characters in `marks`, each of which starts an item, outside what the pattern `quoted` matches."""
        if _has_more(text, marks, quoted, self.items):
            raise self.too_many_items()

    def check_lines(self, text: str, marks: str, quoted: str) -> None:
        """For a format that is slow to parse. No person writes such a line, and a program can write JSON."""
        most = self.items // 10
        for line in re.finditer(f"^.{{{most},}}", text, re.MULTILINE):
            if _has_more(line[0], marks, quoted, most):
                where = f"on line {line_at(text, line.start())}"
                problem = f"has more than {most:,} items {where}. Split it, save it as .json, or raise {SIZE_VARIABLE}."
                raise DocumentError(self.name, "too_many_items", problem)

    def too_many_items(self) -> DocumentError:
        problem = f"has more than {self.items:,} items. Split it, or raise {SIZE_VARIABLE}."
        return DocumentError(self.name, "too_many_items", problem)

    def too_deep(self) -> DocumentError:
        problem = f"is nested deeper than {self.depth} levels. Flatten it, or raise {DEPTH_VARIABLE}."
        return DocumentError(self.name, "too_deep", problem)


def _has_more(text: str, marks: str, quoted: str, most: int) -> bool:
    if sum(map(text.count, marks)) <= most:
        return False
    tokens = re.finditer(f"{quoted}|([{re.escape(marks)}])", without_escapes(text))
    return any(islice((token for token in tokens if token[1]), most, None))


def too_large(name: str, limit: int, setting: str | None, how: str = "") -> DocumentError:
    exact = f"{limit // MB} MB" if limit and limit % MB == 0 else f"{limit:,} bytes"
    remedy = f"Make it smaller, or raise {setting}." if setting else "Make it smaller."
    return DocumentError(name, "too_large", f"is larger than {exact}{how}. {remedy}")


def max_size() -> int:
    value = os.environ.get(SIZE_VARIABLE, "").strip()
    if not value:
        return MAX_BYTES
    from loopbox.base.units import parse_size

    try:
        return parse_size(value)
    except ValueError as error:
        raise InputError(f"{SIZE_VARIABLE} {error}, but is {one_line(value)!r}.", setting=SIZE_VARIABLE) from None


def max_depth() -> int:
    value = os.environ.get(DEPTH_VARIABLE, "").strip()
    if value and not re.fullmatch(r"[1-9][0-9]{0,8}", value):
        problem = f"should be a whole number above 0, but is {one_line(value)!r}"
        raise InputError(f"{DEPTH_VARIABLE} {problem}.", setting=DEPTH_VARIABLE)
    return int(value or MAX_DEPTH)
