"""Masking secrets inside JSON, without damage to the words and signatures of a wire."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from loopbox.agent.models.loose_json import Json
from loopbox.base.secrets import SHORTEST_KEY, Masker

_TEXTS = ("text", "content", "system", "instructions", "input", "arguments", "output", "description", "title")


class Secrets:
    """The values of `--secret`. A long one is masked anywhere, and a short one only in texts and arguments.

    A secret as short as `user` is also a word of the wire, and a piece of any signature or image.
    """

    def __init__(self, values: Iterable[str]) -> None:
        # The arguments of a call are JSON inside JSON.
        self._forms = [form for value in values for form in (value, json.dumps(value)[1:-1])]
        self.mask = Masker(self._forms)
        self.mask_long = Masker(form for form in self._forms if len(form) >= SHORTEST_KEY)

    def masked(self, body: Json) -> Json:
        return masked(_masked_in_texts(body, self.mask), self.mask_long) if self._forms else body


def masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {mask(name): masked(item, mask) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


def _masked_in_texts(value: Any, mask: Callable[[str], str], name: str = "") -> Any:
    if name in _TEXTS and (isinstance(value, str) or (name == "input" and isinstance(value, dict))):
        return masked(value, mask)
    if isinstance(value, dict):
        return {name: _masked_in_texts(item, mask, name) for name, item in value.items()}
    return [_masked_in_texts(item, mask) for item in value] if isinstance(value, list) else value
