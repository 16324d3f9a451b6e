"""Read the files that users write: text in any usual encoding, and YAML, TOML or JSON.

Every fault is an InputError that names the file and, where it has one, the line. In YAML a plain scalar stays the
text that was typed, null apart, so `true`, `off`, `1.10` and `007` mean what the field that takes them says.
"""

import codecs
import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopbox.base.errors import InputError
from loopbox.base.text import one_line

if TYPE_CHECKING:
    from pydantic import ValidationError

MB = 1024**2
MAX_BYTES = 64 * MB
MAX_DEPTH = 50

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNMARKED = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
_SUFFIXES = {".json": "JSON", ".toml": "TOML", ".yaml": "YAML", ".yml": "YAML"}
_FIRST_LINE = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_TOML_START = re.compile(r"""\[\[?[\w. -]+\]\]?\s*(#.*)?$|[\w."'-]+\s*=""")
_SLIPS: tuple[tuple[str, str], ...] = (
    (r"\A```", "a Markdown fence: remove it and the closing one"),
    ("(?m)(^ *|[:=-] ?)\u00a0", "a no-break space: type a plain one"),
)
_JSON_SLIPS = (
    (r"(?m)^[ \t]*(//|/\*|#)", "a comment, which JSON does not allow"),
    (r",\s*[]}]", "a comma before a closing bracket, which JSON does not allow"),
)


class Items(list[Any]):
    """A list read from YAML. `lines[i]` is the line on which item `i` starts."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[int] = []


def line_of(items: list[Any], index: int) -> int | None:
    """The line of a list's item, if the format tells."""
    return items.lines[index] if isinstance(items, Items) else None


def read_text(path: str | Path, what: str, *, max_bytes: int | None = None, setting: str | None = None) -> str:
    """The file's text, with LF line ends. `what` names it in errors; `setting` is what raises `max_bytes`."""
    if max_bytes is None:
        max_bytes, setting = _max_bytes(), "LOOPBOX_MAX_FILE_SIZE"
    name = _name(path, what)
    try:
        # Opened without blocking, a named pipe that nobody writes to is empty rather than a hang.
        with open(path, "rb", opener=lambda file, flags: os.open(file, flags | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            too_large = os.fstat(file.fileno()).st_size > max_bytes
            data = bytearray()
            while not too_large and (block := file.read(MB)):
                data += block
                too_large = len(data) > max_bytes
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a file.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if too_large:
        raise InputError(f"{name} is larger than {_size(max_bytes)}. {_remedy(setting)}")
    text = _decode(bytes(data))
    if text is None or "\0" in text:
        raise InputError(f"{name} is not a text file. Save it as UTF-8 text.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def load(path: str | Path, what: str, *, max_bytes: int | None = None, setting: str | None = None) -> Any:
    """Lists, dicts and scalars from a YAML, TOML or JSON file. A file with no content gives None."""
    return parse(read_text(path, what, max_bytes=max_bytes, setting=setting), path, what)


def parse(text: str, path: str | Path, what: str) -> Any:
    """Like `load`, for text that was already read from `path`."""
    if not text.strip():
        return None
    kind = _SUFFIXES.get(Path(path).suffix.lower()) or _guess(text)
    name, depth = _name(path, what), _max_depth()
    try:
        if kind == "YAML":
            from .yaml_reader import read_yaml

            return read_yaml(text, Items, max_depth=depth, max_size=max(_max_bytes(), len(text)))
        value = tomllib.loads(text) if kind == "TOML" else _read_json(text)
        _limit_depth(value, depth)
    except RecursionError:
        raise InputError(f"{name} is nested deeper than {depth} levels. {_remedy('LOOPBOX_MAX_DEPTH')}") from None
    except OverflowError:
        limit = f"larger than {_size(_max_bytes())} with its aliases expanded"
        raise InputError(f"{name} is {limit}. {_remedy('LOOPBOX_MAX_FILE_SIZE')}") from None
    except ValueError as error:
        raise InputError(f"{name} is not valid {kind}: {one_line(str(error), 300)}{_hint(text, kind)}") from None
    return value


def explain(error: "ValidationError", known_keys: Iterable[str] = ()) -> str:
    """What is wrong with a value, in one line. A misspelt key comes first: it is often why another is missing."""
    faults = error.errors(include_url=False)
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    # The members of a union show up in the location as `list[str]` and the like.
    keys = [
        str(key) for key in fault["loc"] if not re.fullmatch(r"str|int|float|bool|.*\[.*\]|constrained-.*", str(key))
    ]
    key = one_line(".".join(keys), 60)
    if fault["type"] == "extra_forbidden":
        return unknown_key(str(fault["loc"][-1]), known_keys)
    if fault["type"] == "missing":
        return f"`{key}` is missing."
    if fault["type"] == "value_error":
        problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
    else:
        expected = re.sub(r", unable to .*", "", fault["msg"].replace("Input should", "should"))
        expected = re.sub(r"valid (tuple|dictionary.*)", lambda m: "list" if m[1] == "tuple" else "mapping", expected)
        given = "empty" if fault["input"] is None else one_line(repr(fault["input"]), 60)
        problem = f"{expected[:1].lower()}{expected[1:]}, but is {given}"
    return f"`{key}`: {problem}." if key else f"{problem}."


def unknown_key(key: str, known_keys: Iterable[str]) -> str:
    known = sorted(known_keys)
    near = difflib.get_close_matches(key[:100].lower().replace("-", "_"), known, n=1)
    hint = f" Did you mean `{near[0]}`?" if near else f" The keys are {', '.join(known)}." if known else ""
    return f"`{one_line(key, 60)}` is not a known key.{hint}"


def _hint(text: str, kind: str) -> str:
    """Slips that come with pasted text, and that the parsers' own words do not explain."""
    for pattern, slip in _SLIPS + (_JSON_SLIPS if kind == "JSON" else ()):
        if found := re.search(pattern, text):
            line = text.count("\n", 0, found.start()) + 1
            return f" Line {line} has {slip}."
    return ""


def _name(path: str | Path, what: str) -> str:
    return f"The {re.sub(r'^[Tt]he ', '', what)} {one_line(str(path), 300)}"


def _size(size: int) -> str:
    """Never rounded, unlike `units.size_text`."""
    return f"{size // MB} MB" if size and size % MB == 0 else f"{size:,} bytes"


def _remedy(setting: str | None) -> str:
    return f"Make it smaller, or raise {setting}." if setting else "Make it smaller."


def _max_bytes() -> int:
    value = os.environ.get("LOOPBOX_MAX_FILE_SIZE", "").strip()
    if not value:
        return MAX_BYTES
    from loopbox.base.units import parse_size

    try:
        return parse_size(value)
    except ValueError as error:
        raise InputError(f"LOOPBOX_MAX_FILE_SIZE {error}, but is {one_line(value)!r}.") from None


def _max_depth() -> int:
    value = os.environ.get("LOOPBOX_MAX_DEPTH", "").strip()
    if value and not re.fullmatch(r"[1-9][0-9]{0,8}", value):
        raise InputError(f"LOOPBOX_MAX_DEPTH should be a whole number above 0, but is {one_line(value)!r}.")
    return int(value or MAX_DEPTH)


def _decode(data: bytes) -> str | None:
    shape = "".join("x" if byte else "0" for byte in data[:4])
    wide = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), _UNMARKED.get(shape))
    for encoding in [wide] if wide else ["utf-8-sig", "cp1252"]:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    return None


def _guess(text: str) -> str:
    first = _FIRST_LINE.search(text)
    if first and _TOML_START.match(first[1][:1000]) and not re.fullmatch(r"\[[\d. -]*\]\s*", first[1]):
        return "TOML"
    return "JSON" if re.match(r'\s*(\[\s*)*(\{\s*["}]|"|\])', text[:1000]) else "YAML"


class _Repeated(Exception):
    """A key appears twice in one JSON object."""


def _read_json(text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            raise _Repeated
        return found

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except _Repeated:
        raise ValueError(_find_repeat(text)) from None


def _find_repeat(text: str) -> str:
    """The JSON parser gives no positions, so go through the keys once more."""
    open_objects: list[set[str]] = []
    for token in re.finditer(r'("(?>(?:[^"\\]++|\\.)*)")(\s*:)?|[{}]', text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            key = json.loads(token[1])
            if key in open_objects[-1]:
                line = text.count("\n", 0, token.start()) + 1
                return f"line {line}: the key `{key}` is given twice. Keep one."
            open_objects[-1].add(key)
    return "a key is given twice. Keep one."


def _limit_depth(value: Any, limit: int) -> None:
    level = [value]
    for _ in range(limit + 1):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [item for items in nested for item in items]
    raise RecursionError
