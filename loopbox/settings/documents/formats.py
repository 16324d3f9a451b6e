"""From text to lists, dicts and scalars, in the format that the file's name or its first line shows."""

import re
from pathlib import Path
from typing import Any

from loopbox.base.text import one_line

from .errors import DocumentError, file_name, line_at
from .json_reader import read_json
from .limits import DocumentLimits, max_depth, max_size
from .text import read_text
from .toml_reader import read_toml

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


def load(path: str | Path, what: str) -> Any:
    """Lists, dicts and scalars from a YAML, TOML or JSON file. A file with no content gives None."""
    return parse(read_text(path, what), path, what)


def parse(text: str, path: str | Path, what: str) -> Any:
    """Like `load`, for text that was already read from `path`."""
    if not text.strip():
        return None
    syntax = _SUFFIXES.get(Path(path).suffix.lower()) or _guess(text)
    limits = DocumentLimits(file_name(path, what), max_size(), max_depth())
    try:
        if syntax == "YAML":
            from .yaml_reader import read_yaml

            return read_yaml(text, limits)
        value = read_toml(text, limits) if syntax == "TOML" else read_json(text, limits)
    except RecursionError:
        raise limits.too_deep() from None
    except ValueError as error:
        problem = f"is not valid {syntax}: {one_line(str(error), 300)}{_hint(text, syntax)}"
        raise DocumentError(limits.name, "syntax", problem) from None
    if _is_deeper_than(value, limits.depth):
        raise limits.too_deep()
    return value


def _guess(text: str) -> str:
    first = _FIRST_LINE.search(text)
    if first and _TOML_START.match(first[1][:1000]) and not re.fullmatch(r"\[[\d. -]*\]\s*", first[1]):
        return "TOML"
    return "JSON" if re.match(r'\s*(\[\s*)*(\{\s*["}]|"|\])', text[:1000]) else "YAML"


def _hint(text: str, syntax: str) -> str:
    """Slips that come with pasted text, and that the parsers' own words do not explain."""
    for pattern, slip in _SLIPS + (_JSON_SLIPS if syntax == "JSON" else ()):
        if found := re.search(pattern, text):
            return f" Line {line_at(text, found.start())} has {slip}."
    return ""


def _is_deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nested:
            return False
        level = [item for items in nested for item in items]
    return True
