"""For packages in which adding a file is enough."""

import importlib
import pkgutil
from typing import TypeVar

_T = TypeVar("_T")


def declared_in(package: str, kind: type[_T]) -> tuple[_T, ...]:
    """Each value of this kind that a module of the package holds, once, in the order of the modules' names."""
    names = sorted(module.name for module in pkgutil.iter_modules(importlib.import_module(package).__path__))
    values = (value for name in names for value in vars(importlib.import_module(f"{package}.{name}")).values())
    return tuple({id(value): value for value in values if isinstance(value, kind)}.values())
