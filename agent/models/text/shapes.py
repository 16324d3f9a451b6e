"""The shapes in which model families write a call as text. Each reader takes a place where one may start."""

import json
import re
from dataclasses import dataclass
from typing import Any

from loopbox.agent.models.calls import plain_name
from loopbox.agent.models.loose_json import string
from loopbox.agent.models.wires.base import RawCall

BROKEN = "{"
"""Stands for arguments that could not be read: it is not JSON either."""

TAGGED = (
    r"<tool_call>|<tools>|<function_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call_start\|>"
    r"|(?:<\|start\|>assistant ?)?(?:<\|channel\|>\w{1,20} )?to=functions\."
)
_CLOSERS = re.compile(
    r"(?>(?:\s*+(?:</(?:tool_call|tools|function_call|function)>|<\|(?!start|channel|py)\w+\|>|</s>))*)"
)
_FUNCTION = re.compile(r"<function=([^>\n]{1,100})>\s*")
_PARAMETER = re.compile(r"<parameter=([^>\n]{1,100})>(\r?\n)?")
_PARAMETER_END = re.compile(r"</parameter>\s*+(?=<parameter=|</function>|</tool_call>|\Z)")
_NAMED = re.compile(r"([\w.-]{1,100})(?:\[CALL_ID\]\w{1,40})?(?:\[ARGS\])?\s*(?=\{)")
_HARMONY = re.compile(r"([\w.-]{1,100})[^{\n]{0,100}?<\|message\|>\s*")
_BEGUN = re.compile(r"""\[?\s*+\{\s*+["']name["']\s*+:\s*+["']([\w.-]{1,100})["']|\[\s*+([\w.]{1,100})\(\s*+\w++=""")
_WRAPPER = re.compile(r"\s*+(?:<tool_call>\s*+)?(?P<fence>```\w{0,20}\s*+)?")
_FENCE_END = re.compile(r"\s*+```")
_PYTHONIC = re.compile(r"\[\s*+[A-Za-z_][\w.]{0,100}\(")
_PYTHON_TOKEN = re.compile(
    r"""\s*+(?:(?P<quote>"{3}|'{3}|"|')(?P<string>(?>(?:[^\\"']++|\\.|(?!(?P=quote))["'])*))(?P=quote)"""
    r"|(?P<call>[\w.]++)\(|(?P<key>\w++)\s*+=|(?P<spare>,(?=\s*+[])}]))|(?P<other>[\w.+-]++|[][{}),:]))",
    re.S,
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", ")": "}}"}
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": "", "\\": "\\", "'": "'", '"': '"'}
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class Found:
    calls: list[RawCall]
    end: int


def read_tagged(text: str, opener: re.Match[str]) -> Found | None:
    wrapper = _WRAPPER.match(text, opener.end())
    start = wrapper.end() if wrapper else opener.end()
    if opener[0] == "<function=":
        found = _function(text, opener.start())
    elif opener[0].endswith("functions."):
        found = _named(text, _HARMONY.match(text, start))
    else:
        found = _function(text, start) or _named(text, _NAMED.match(text, start)) or read_bare(text, start)
    if found is None:
        return None
    end = _after(_FENCE_END, text, found.end) if wrapper and wrapper["fence"] else found.end
    return Found(found.calls, _after(_CLOSERS, text, end))


def read_bare(text: str, start: int) -> Found | None:
    pythonic = _PYTHONIC.match(text, start)
    try:
        value, end = _from_python(text, start) if pythonic else _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        name = _BEGUN.match(text, start)
        return _broken(text, name[1] or name[2], start) if name else None
    calls = [_from_json(item) for item in (value if isinstance(value, list) else [value])]
    return Found([call for call in calls if call], _after(_CLOSERS, text, end)) if calls and all(calls) else None


def _from_json(item: Any) -> RawCall | None:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    name = string(item, "name") or string(item, "tool")
    key = next((key for key in ("arguments", "parameters", "args", "input") if key in item), None) if name else None
    # With a description it is a tool's definition, and with other fields for arguments it is just data.
    if not name or "description" in item or (key is None and len(item) > 1):
        return None
    return RawCall(name=plain_name(name), arguments=item.get(key))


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
        arguments[parameter[1].strip()] = text[parameter.end() : closer.start()].removesuffix(parameter[2] or "\n")
        position = closer.end()
    if not text.startswith(("</function>", "</tool_call>"), position):
        return _broken(text, head[1], position) if arguments or position == len(text) else None
    return Found([RawCall(name=plain_name(head[1]), arguments=arguments)], position)


def _from_python(text: str, position: int) -> tuple[Any, int]:
    """Rewrites [f(k="v")] as JSON. Python's own parser would print warnings about a model's text."""
    parts, depth = [], 0
    while token := _PYTHON_TOKEN.match(text, position):
        position = token.end()
        if token["quote"]:
            parts.append(json.dumps(_ESCAPE.sub(_unescaped, token["string"])))
        elif token["call"]:
            parts.append(f'{{"name": "{token["call"]}", "arguments": {{')
        elif token["key"]:
            parts.append(f'"{token["key"]}":')
        elif word := token["other"]:
            parts.append(_PYTHON_WORDS.get(word, word))
            depth += (word == "[") - (word == "]")
            if depth == 0:
                break
    return json.loads(" ".join(parts)), position


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPED.get(escape[1], escape[0])


def _broken(text: str, name: str, start: int) -> Found:
    end = text.find("</tool_call>", start)
    return Found(
        [RawCall(name=plain_name(name), arguments=BROKEN)], len(text) if end < 0 else _after(_CLOSERS, text, end)
    )


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
