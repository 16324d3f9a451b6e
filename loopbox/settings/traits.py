"""What is declared with a setting. Code that treats some settings apart asks for a trait, and lists no names.

A forgotten trait fails closed. A setting with none widens the box, is fixed once a run has started, makes a batch's
job stale when it changes, and is a flag only of the commands that put an agent to work.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any


class Trait(Flag):
    NONE = 0

    # What a file that is not the user's own may do with it. See `trust.py`.
    CONTAINED = auto()
    """No value reaches past a closed box."""
    HOST = auto()
    """It runs something on the host, hands over the host's values, or says where keys go."""
    NETWORK = auto()
    """It lets the agent's commands act on other machines."""
    PATH = auto()
    """It names something on the host. In a file, it is relative to that file."""
    PRICE = auto()
    """A cap on cost is measured by it."""

    # When it changes.
    RESUMABLE = auto()
    """It may change when a run is resumed."""
    AFFECTS_CHECKS = auto()
    """A check may end otherwise with another value, so earlier results no longer hold."""
    AFFECTS_VERDICT = auto()
    """The same results may get another verdict."""
    ONE_SERVER = auto()
    """It describes one model server, and is dropped when the model moves to another."""
    CIRCUMSTANCE = auto()
    """It says where or at what price a job runs, so changing it throws no finished work away."""

    # How it is given and kept.
    NO_FLAG = auto()
    """A nested value, which only a file or a program can give."""
    MERGED = auto()
    """A mapping that a higher layer adds to, key by key."""
    NEVER_STORED = auto()
    """A mapping whose values may be keys."""

    # What it is needed for, which decides the commands that take it.
    PROJECT = auto()
    """Copying the source, and setting it up."""
    BOX = auto()
    ENGINE = auto()
    """What runs boxes. It belongs to the machine rather than to a project."""
    CHECKS = auto()
    PATCH = auto()
    """Judging a patch, whoever wrote it."""
    NEEDS_CHECKS = auto()
    """A switch that means nothing in a job without checks."""
    ENDPOINT = auto()
    """Asking a real model."""
    OWN_LOOP = auto()
    """It works on the calls or the pages of loopbox's own loop, so another agent would get around it."""
    UNATTENDED = auto()
    """It has no meaning while a person steers."""


@dataclass(frozen=True)
class Setting:
    help: str
    metavar: str = ""
    group: str = "Job"
    traits: Trait = Trait.NONE
    tighter: Callable[[Any, Any], Any] | None = None
    """For a cap or a guard: given the user's value and a file's, the one that holds."""
    harmless: Callable[[Any], bool] = lambda value: False
    """For a setting that is not CONTAINED: whether this value stays in a closed box all the same."""
    steers_setup: Callable[[Any], bool] = lambda value: False
    """Whether this value decides what runs in set-up, which has a network."""

    def has(self, traits: Trait) -> bool:
        """Any of them."""
        return bool(self.traits & traits)
