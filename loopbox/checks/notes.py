"""What a review of a patch yields, and the order in which a person should see it."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

ReviewKind = Literal[
    "secret",
    "link",
    "runner_aware",
    "special_case",
    "elided",
    "hook",
    "startup_file",
    "executable",
    "ci",
    "owners",
    "expectation",
    "support",
    "judge",
    "build",
    "dependencies",
    "stale_build",
    "unrun",
    "unneeded",
    "unaudited",
    "flaky",
    "doctest",
    "test",
    "other",
]
"""The gravest first: what leaks or escapes, what runs by itself once applied, then what weakens the evidence."""
GRAVITY: tuple[ReviewKind, ...] = get_args(ReviewKind)


class Review(BaseModel):
    """A change that a person should look at."""

    model_config = ConfigDict(frozen=True)

    path: str
    why: str
    kind: ReviewKind = "other"
    """Of the gravest reason, where `why` gives several."""
    line: int | None = None
    """In the patched file."""
    old: str | None = None
    new: str | None = None
    """With `old`, a test before and after, to be shown side by side."""


HOLDS_SECRET = Review(path="patch.diff", why="holds the value of a --secret", kind="secret")


def gravest(notes: Iterable[Review], most: int | None = None) -> tuple[list[Review], int]:
    """At most `most` notes, the gravest first, and how many that leaves out."""
    ordered = sorted(notes, key=lambda note: GRAVITY.index(note.kind))
    return ordered[:most], len(ordered) - len(ordered[:most])
