"""What loopbox knows of each language. Each module here that holds an `Ecosystem` adds one."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

from loopbox.base.discovery import declared_in
from loopbox.workspaces.ignore import Caches

from .base import Ecosystem
from .setups import ShippedImage

_T = TypeVar("_T")


@cache
def all_ecosystems() -> tuple[Ecosystem, ...]:
    return declared_in(__name__, Ecosystem)


def gathered(field: Callable[[Ecosystem], Iterable[_T]]) -> tuple[_T, ...]:
    """One field of every ecosystem. All of them always apply, since a patch can bring a language with it."""
    return tuple(item for ecosystem in all_ecosystems() for item in field(ecosystem))


def shipped_images() -> dict[str, ShippedImage]:
    return {each.image.name: each.image for each in all_ecosystems() if each.image}


def caches() -> Caches:
    return Caches(gathered(lambda e: e.caches), gathered(lambda e: e.installed), gathered(lambda e: e.cache_marks))
