"""What the loop needs of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from loopbox.base.deadline import Deadline
from loopbox.base.errors import ModelError

from .messages import Page, Reply

Size = Literal["small", "large"]
"""A small model does better with one short question than with tools. A large one always keeps them."""


@dataclass(frozen=True)
class Delta:
    """A piece of a reply's text, as it streams."""

    text: str


@dataclass(frozen=True)
class Remark:
    """Something the user should know, such as a retry or a switch to calls in text."""

    text: str
    wait: float = 0
    """Seconds until the next try, if this is a retry."""


Listener = Callable[[Delta | Remark], None]


class Overflow(ModelError):
    """The page did not fit: the server said so, or silently dropped part of it. The message has the remedy."""

    def __init__(self, message: str, *, window: int | None = None, tokens: int | None = None) -> None:
        super().__init__(message, kind="overflow")
        self.window = window
        self.tokens = tokens


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def room(self) -> int | None:
        """Tokens that a page may take: the served window less the output cap. None while unknown."""

    @property
    def size(self) -> Size | None:
        """None if the server does not tell."""

    def ask(self, page: Page, deadline: Deadline, listen: Listener) -> Reply:
        """One reply, after any retries. Raises Overflow, ModelError or Cancelled."""

    def close(self) -> None: ...
