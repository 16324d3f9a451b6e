"""A patch is bytes in git's format, with what a reader wants to know about them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from loopbox.base.errors import InputError
from loopbox.base.text import some
from loopbox.base.units import size_text

MAX_PATCH_BYTES = 50 * 1024**2


@dataclass(frozen=True)
class Change:
    """Modes are git's, and 0 where the file is absent. A rename is one deletion and one addition."""

    path: str
    status: Literal["added", "modified", "deleted"]
    old_mode: int
    new_mode: int


@dataclass(frozen=True)
class Patch:
    data: bytes = field(default=b"", repr=False)
    changes: tuple[Change, ...] = ()
    left_out: tuple[str, ...] = ()
    """What is new or changed in the tree and not in the patch. A whole folder is named once, with a last slash."""
    added: int = 0
    removed: int = 0

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(change.path for change in self.changes)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


def count_lines(data: bytes) -> tuple[int, int]:
    """Lines added and removed by a patch that git wrote."""
    hunks = [section.partition(b"\n@@ ")[2] for section in data.split(b"\ndiff --git ")]
    return sum(text.count(b"\n+") for text in hunks), sum(text.count(b"\n-") for text in hunks)


def listed(paths: Iterable[str]) -> str:
    """Paths for a message."""
    return some(sorted(set(paths)), 10)


def too_large(limit: int, largest: Iterable[str] = ()) -> InputError:
    where = f" (largest: {names})" if (names := listed(largest)) else ""
    return InputError(f"The patch is larger than {size_text(limit)}{where}. Raise the limit with --max-patch-size.")
