"""Values that go into a box on purpose, and keys that never do. Neither may reach a trace or a model."""

import os
import re
from collections.abc import Callable, Iterable, Mapping

from ..agent.models.endpoint import key_values
from ..errors import InputError

MASK = "***"
_SHORTEST_KEY = 12
"""Shorter keys are the dummies that local servers take, such as `none`. Masking those would garble results."""
_SHORTEST_LINE = 8


def secret_values(names: Iterable[str]) -> dict[str, str]:
    for name in names:
        if not os.environ.get(name):
            raise InputError(f"--secret {name}: that variable is not set. Export it first.")
    return {name: os.environ[name] for name in names}


def masker(secrets: Mapping[str, str]) -> Callable[[str], str]:
    values = {value.strip() for value in secrets.values()} | {key for key in key_values() if len(key) >= _SHORTEST_KEY}
    # A value of several lines, such as a private key, may be printed a line at a time.
    values |= {line.strip() for value in values for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
    pattern = "|".join(map(re.escape, sorted(values - {""}, key=len, reverse=True)))
    return (lambda text: re.sub(pattern, MASK, text)) if pattern else str
