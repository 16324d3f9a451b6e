"""The `service` setting: a shipped server by its name, or any image."""

import re
import shlex
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from loopbox.sandbox.policy import GIB

from .quantities import Size
from .values import FEW, BoxText, Value, as_list, as_pairs

KINDS = ("postgres", "redis", "mysql")
MOST = 8
NAME = r"[A-Za-z0-9][\w.-]{0,62}"
_SHIPPED = re.compile(rf"({'|'.join(KINDS)})(?:ql)?(?::(\d{{1,3}}(?:\.\d{{1,3}}){{0,2}}))?", re.ASCII)
_Port = Annotated[int, Field(ge=1, le=65535)]


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _ports(value: object) -> object:
    return [value] if isinstance(value, int | str) else value


class ServiceSetting(Value):
    name: str
    """Without an image, that of a shipped one, with an optional `:VERSION`."""
    image: BoxText | None = None
    env: Annotated[dict[BoxText, BoxText], BeforeValidator(as_pairs)] = Field(default_factory=dict)
    ports: Annotated[tuple[_Port, ...], BeforeValidator(_ports), FEW] = ()
    """By default, those that the image exposes."""
    command: Annotated[tuple[BoxText, ...], BeforeValidator(_words)] = ()
    ready: BoxText | None = None
    memory: Annotated[Size, Field(ge=16 * 1024**2)] = GIB

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"name": value.strip().lower()} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_whole(self) -> "ServiceSetting":
        if self.image and not re.fullmatch(NAME, self.name, re.ASCII):
            raise ValueError("should have a `name` that a host could have, such as `search`")
        if not self.image and (not self.shipped or self.ports or self.command or self.ready):
            raise ValueError(
                f"should be {', '.join(KINDS)}, or one of them with :VERSION. Any other needs a `name` and an `image` "
                "in a config file, and only such a one takes `ports`, `command` and `ready`"
            )
        return self

    @property
    def shipped(self) -> tuple[str, str] | None:
        """Its kind and version."""
        found = None if self.image else _SHIPPED.fullmatch(self.name)
        return (found[1], found[2] or "") if found else None

    @property
    def host(self) -> str:
        return self.shipped[0] if self.shipped else self.name


def _distinct(services: tuple[ServiceSetting, ...]) -> tuple[ServiceSetting, ...]:
    if len({service.host.lower() for service in services}) < len(services) or len(services) > MOST:
        raise ValueError(f"should be at most {MOST} services, each with a name of its own")
    return services


ServiceSettings = Annotated[tuple[ServiceSetting, ...], BeforeValidator(as_list), AfterValidator(_distinct)]
