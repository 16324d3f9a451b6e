"""Packages that only some users need."""

from importlib.util import find_spec

from .errors import InputError


def require_extra(name: str, needed_by: str) -> None:
    if not find_spec(name):
        raise InputError(f"{needed_by} needs the package {name}. Install loopbox with its extra, as loopbox[{name}].")
