"""The shapes in which model families write a call as text. Each reader takes a place where one may start."""

import ast
import json
import re
from dataclasses import dataclass
from typing import Any

from .calls import plain_name
from .loose import string
from .wire import RawCall

BROKEN = "{"
"""Stands for arguments that could not be read: it is not JSON either."""

TAGGED = (
    r"<tool_call>|<tools>|<function_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call_start\|>"
    r"|(?:<\|start\|>assistant ?)?(?:<\|channel\|>\w{1,20} )?to=functions\."
)
_SPACE = re.compile(r"\s*")
_CLOSERS = re.compile(r"(?:\s*+(?:</(?:tool_call|tools|function_call|function)>|<\|(?!start|channel|py)\w+\|>|</s>))*+")
_FUNCTION = re.compile(r"<function=([^>\n]{1,100})>\s*")
_PARAMETER = re.compile(r"<parameter=([^>\n]{1,100})>(?:\r?\n)?")
_PARAMETER_END = re.compile(r"</parameter>\s*+(?=<parameter=|</function>|</tool_call>|\Z)")
_NAMED = re.compile(r"([\w.-]{1,100})(?:\[CALL_ID\]\w{1,40})?(?:\[ARGS\])?\s*(?=\{)")
_HARMONY = re.compile(r"([\w.-]{1,100})[^{\n]{0,100}?<\|message\|>\s*")
_NAME_FIRST = re.compile(r"""\[?\s*+\{\s*+["']name["']\s*+:\s*+["']([\w.-]{1,100})["']""")
_PYTHONIC = re.compile(r"\[\s*+[A-Za-z_][\w.]{0,100}\(")
_PYTHON_TOKEN = re.compile(
    r'''"""(?:[^\\]|\\.)*?"""|\'\'\'(?:[^\\]|\\.)*?\'\'\'|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[][\'"]''', re.S
)
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class Found:
    calls: list[RawCall]
    end: int


def read_tagged(text: str, opener: re.Match[str]) -> Found | None:
    start = _after_space(text, opener.end())
    if opener[0] == "<function=":
        found = _function(text, opener.start())
    elif opener[0].endswith("functions."):
        found = _named(text, _HARMONY.match(text, start))
    else:
        found = _function(text, start) or _named(text, _NAMED.match(text, start)) or read_bare(text, start)
    return found and Found(found.calls, _after(_CLOSERS, text, found.end))


def read_bare(text: str, start: int) -> Found | None:
    if _PYTHONIC.match(text, start):
        return _pythonic(text, start)
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        name = _NAME_FIRST.match(text, start)
        return name and _broken(text, name[1], start)
    calls = [_from_json(item) for item in (value if isinstance(value, list) else [value])]
    return Found([call for call in calls if call], _after(_CLOSERS, text, end)) if calls and all(calls) else None


def _from_json(item: Any) -> RawCall | None:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    name = string(item, "name") or string(item, "tool")
    if not name or "description" in item:  # With a description it is a tool's definition, not a call.
        return None
    arguments = next((item[key] for key in ("arguments", "parameters", "args", "input") if key in item), None)
    return RawCall(name=plain_name(name), arguments=arguments)


def _named(text: str, head: re.Match[str] | None) -> Found | None:
    """A name, then its arguments as JSON."""
    if head is None:
        return None
    try:
        arguments, end = _DECODER.raw_decode(text, head.end())
    except (ValueError, RecursionError):
        return _broken(text, head[1], head.end())
    return Found([RawCall(name=plain_name(head[1]), arguments=arguments)], end)


def _function(text: str, start: int) -> Found | None:
    head = _FUNCTION.match(text, start)
    if head is None or text.startswith("{", head.end()):
        return _named(text, head)
    arguments, position = {}, head.end()
    while parameter := _PARAMETER.match(text, position):
        closer = _PARAMETER_END.search(text, parameter.end())
        if closer is None:
            return _broken(text, head[1], position)
        arguments[parameter[1].strip()] = text[parameter.end() : closer.start()].removesuffix("\n")
        position = closer.end()
    if not text.startswith(("</function>", "</tool_call>"), position):
        return _broken(text, head[1], position) if arguments or position == len(text) else None
    return Found([RawCall(name=plain_name(head[1]), arguments=arguments)], position)


def _pythonic(text: str, start: int) -> Found | None:
    depth = 0
    for token in _PYTHON_TOKEN.finditer(text, start):
        depth += {"[": 1, "]": -1}.get(token[0], 0)
        if depth == 0 or token[0] in "'\"":
            break
    # Python would warn of an escape that it does not know, and keep the backslash.
    source = re.sub(r"\\(.)", _known_escape, text[start : token.end()], flags=re.S)
    try:
        items = ast.parse(source, mode="eval").body
        calls = [_from_python(item) for item in items.elts] if isinstance(items, ast.List) else []
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return Found(calls, _after(_CLOSERS, text, token.end())) if calls else None


def _known_escape(match: re.Match[str]) -> str:
    return match[0] if match[1] in "\n\\'\"abfnrtv0123xNuU" else "\\" + match[0]


def _from_python(node: ast.expr) -> RawCall:
    if not isinstance(node, ast.Call) or node.args or not all(keyword.arg for keyword in node.keywords):
        raise ValueError("not a call with named arguments")
    words = {"true": True, "false": False, "null": None}
    arguments = {
        keyword.arg: words[value.id] if isinstance(value, ast.Name) and value.id in words else ast.literal_eval(value)
        for keyword in node.keywords
        for value in [keyword.value]
    }
    return RawCall(name=plain_name(ast.unparse(node.func)), arguments=arguments)


def _broken(text: str, name: str, start: int) -> Found:
    end = text.find("</tool_call>", start)
    return Found(
        [RawCall(name=plain_name(name), arguments=BROKEN)], len(text) if end < 0 else _after(_CLOSERS, text, end)
    )


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _after_space(text: str, position: int) -> int:
    return _after(_SPACE, text, position)
