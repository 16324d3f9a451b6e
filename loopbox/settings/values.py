"""The types of settings, each as lenient as people write it."""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from loopbox.base.errors import InputError

from .documents import typed
from .quantities import Seconds

_TUNING = re.compile(
    r"temperature|top_[pk]|min_p|\w+_penalty|seed|stop|user|metadata|stream_options|parallel_tool_calls"
    r"|reasoning(_effort)?|(enable_)?think(ing)?|chat_template_kwargs"
)


def as_list(value: object) -> object:
    return () if value is None else [value] if isinstance(value, str | dict) else value


def as_pairs(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: str(item).lower() if isinstance(item, bool) else item for name, item in value.items()}
    items = as_list(value)
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) and "=" in item for item in items):
        raise ValueError("should be NAME=VALUE. To pass on a variable of the host, use --secret NAME")
    return dict(item.split("=", 1) for item in items)


def _by_commas(value: object) -> object:
    items = [value] if isinstance(value, int) else as_list(value)
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        return items
    return sorted({word.replace("_", "-") for item in items for word in re.split(r"[,\s]+", item.lower()) if word})


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("should be only the name of a variable, such as NPM_TOKEN")
    return name


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("should not hold a NUL character")
    return text


def _utf_8(text: str) -> str:
    """Python keeps the bytes of an argument that is not UTF-8 as lone surrogates, which a model or a box cannot get."""
    if stray := re.search("[\udc80-\udcff]", text):
        byte = ord(stray[0]) & 0xFF
        raise ValueError(f"is not UTF-8: it has the byte 0x{byte:02X}, stray or of another encoding. Give it as UTF-8")
    return text


def check_instruction(text: str) -> None:
    try:
        _utf_8(text)
    except ValueError as error:
        raise InputError(f"The instruction {error}.", setting="instruction") from None


_NEEDED_BY_A_BOX = (
    r"/|(/usr|/usr/local)?/(s?bin|lib\w*)|(/usr)?/bin/sh(/.*)?|/usr(/local|/share)?|/etc(/passwd|/group|/hosts)?"
    r"|/(home|opt|run|tmp|var)|/home/loopbox(/\.gitconfig)?|/(dev|proc|sys|opt/loopbox)(/.*)?"
)


def split_mount(text: str) -> tuple[Path, str]:
    """Raises ValueError."""
    if text.endswith(":rw"):
        raise ValueError("a mount is always read-only. What is to be changed belongs in the repository")
    source, _, target = text.removesuffix(":ro").rpartition(":")
    target = posixpath.normpath("/" + target.lstrip("/")) if target.startswith("/") else ""
    if not (source and target):
        raise ValueError("should be PATH:TARGET, with an absolute TARGET, as in ./fix.py:/opt/fix.py")
    if re.fullmatch(_NEEDED_BY_A_BOX, target):
        raise ValueError(f"a box needs its own {target}. Give the mount a new name, such as /opt/tools")
    return Path(source), target


def _mount(text: str) -> str:
    return "{}:{}".format(*split_mount(text))


FEW = Field(max_length=50)
"""The limit on a list whose every item costs a download, a copy or a rule."""
Prose = Annotated[str, AfterValidator(_utf_8)]
Text = Annotated[str, AfterValidator(_no_nul)]
"""It may name a file, so it may hold any bytes."""
BoxText = Annotated[Text, AfterValidator(_utf_8)]
BoxTexts = Annotated[tuple[BoxText, ...], BeforeValidator(as_list)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
Mounts = Annotated[tuple[Annotated[Text, AfterValidator(_mount)], ...], BeforeValidator(as_list), FEW]
ExitCodes = Annotated[tuple[Annotated[int, Field(ge=0, le=255)], ...], BeforeValidator(_by_commas), Field(min_length=1)]
Variable = Annotated[str, AfterValidator(_variable)]
Variables = Annotated[tuple[Variable, ...], BeforeValidator(as_list)]
Environment = Annotated[dict[Variable, BoxText], BeforeValidator(as_pairs)]
RequestFields = Annotated[dict[str, Any], BeforeValidator(typed)]
OfTests = Literal["old-failures", "test-changes"]
Acceptable = Literal[OfTests, "new-dependencies"]
Accepted = Annotated[tuple[Acceptable, ...], BeforeValidator(_by_commas)]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]


class Value(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )


class HostCommand(Value):
    """Shell code that runs on the host, in `cwd`: the folder of the config file that gave it."""

    cmd: Text
    cwd: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"cmd": value} if isinstance(value, str) else value


HostCommands = Annotated[tuple[HostCommand, ...], BeforeValidator(as_list)]


class Hooks(Value):
    before_tool: HostCommands = ()
    after_tool: HostCommands = ()
    stop: HostCommands = ()
    timeout: Seconds = 60


class Prices(Value):
    """US dollars per million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None
    cache_write: Amount | None = None


def is_image_name(image: str | None) -> bool:
    """False for whatever could be taken for the path of a Dockerfile."""
    if not image:
        return True
    named = re.search("(docker|container)file", image, re.IGNORECASE)
    return not image.startswith((".", "/", "~")) and not (named and (os.path.exists(image) or image != image.lower()))


def only_tunes_replies(fields: Mapping[str, object]) -> bool:
    """Other request fields could name another model, lift the cap on output, or turn on a provider's web search."""
    return all(map(_TUNING.fullmatch, fields))
