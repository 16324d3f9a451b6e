"""A project's files as `--setup auto` reads them."""

import codecs
import configparser
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.toml import load_toml
from loopbox.base.tree import Tree, read_inside

_LIMIT = 4 * 1024**2


@dataclass(frozen=True)
class Parsed:
    """A parsed value. Whatever is missing, or not of the expected kind, reads as empty."""

    value: Any = None

    def __getitem__(self, key: str) -> "Parsed":
        return Parsed(self.value.get(key) if isinstance(self.value, dict) else None)

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def names(self) -> list[str]:
        return list(self.value) if isinstance(self.value, dict) else []

    @property
    def items(self) -> list["Parsed"]:
        return [Parsed(item) for item in self.value] if isinstance(self.value, list) else []

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def texts(self) -> list[str]:
        return [item.text for item in self.items if item.text]


@dataclass(frozen=True)
class Project:
    root: Path

    def has(self, path: str) -> bool:
        with Tree(self.root) as tree:
            return tree.status(path) is not None

    def text(self, path: str) -> str:
        data = read_inside(self.root, path, _LIMIT) or b""
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if wide else "utf-8-sig", "replace")

    def toml(self, path: str) -> Parsed:
        return self._parse(path, load_toml)

    def json(self, path: str) -> Parsed:
        return self._parse(path, json.loads)

    def ini(self, path: str) -> Parsed:
        return self._parse(path, _sections)

    def _parse(self, path: str, parse: Callable[[str], Any]) -> Parsed:
        text = self.text(path)
        try:
            return Parsed(parse(text) if text.strip() else None)
        except (ValueError, RecursionError, configparser.Error) as error:
            raise InputError(
                f"--setup auto cannot read {path}: {one_line(str(error), 200)}. Mend it, or give --setup CMD."
            ) from None


def _sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}
