"""Sizes and times as the types of fields."""

from collections.abc import Callable
from typing import Annotated

from pydantic import BeforeValidator, Field

from loopbox.base.units import parse_seconds, parse_size


def _from_text(parse: Callable[[str], float]) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


Size = Annotated[int, _from_text(parse_size), Field(ge=0)]
Seconds = Annotated[float, _from_text(parse_seconds), Field(gt=0, le=1e9)]
