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

_BAR = "[|\uff5c]"
_DSML = rf"(?:{_BAR}DSML{_BAR})?"
_SECTION = rf"<{_DSML}(?:function_calls|tool_calls|minimax:tool_call)>|<{_BAR}tool.calls.(?:section.)?begin{_BAR}>"
"""What several calls stand in."""
_INVOKE = re.compile(rf'<{_DSML}invoke name="([^"\n]{{1,100}})">\s*')
TAGGED = (
    r"<tool_call>|<tools>|<function_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call_start\|>"
    r"|(?:<\|start\|>assistant ?)?(?:<\|channel\|>\w{1,20} )?to=functions\."
    rf"|{_SECTION}|{_INVOKE.pattern}|<{_BAR}tool.call.begin{_BAR}>|<\|tool_call>|<start_function_call>"
)
_CLOSERS = re.compile(
    rf"(?>(?:\s*+(?:</{_DSML}(?:(?:minimax:)?tool_calls?|tools|function_calls?|function|invoke)>|</s>|<tool_call\|>"
    rf"|<end_function_call>|<{_BAR}(?!start|channel|py|tool.call.begin)[\w\u2581]+{_BAR}>))*)"
)
_CALL_IN_SECTION = re.compile(rf"{_INVOKE.pattern}|<{_BAR}tool.call.begin{_BAR}>")
_FUNCTION = re.compile(r"<function=([^>\n]{1,100})>\s*")
_GLM = re.compile(r"([\w.-]{1,100})\s*+(?=<arg_key>|</tool_call>)")
_SEPARATED = re.compile(
    rf"(?:function<{_BAR}tool.sep{_BAR}>)?([\w.-]{{1,100}})(?::\d{{1,9}})?\s*+"
    rf"(?:<{_BAR}tool.(?:sep|call.argument.begin){_BAR}>|```json)\s*"
)
_GEMMA = re.compile(r"call:([\w.-]{1,100})(?=\{)")
_GEMMA_TOKEN = re.compile(
    r'\s*+(?:(?P<quote><\|"\|>|<escape>)(?P<string>.*?)(?P=quote)|(?P<key>\w++):|(?P<other>[\w.+-]++|[][{},]))', re.S
)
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
class _Markup:
    """A call whose arguments stand as raw text between tags."""

    head: re.Pattern[str]
    opener: str
    """Of an argument. Its groups are the name, and the line break that belongs to the tags."""
    closer: str
    end: str


_MARKUPS = (
    _Markup(_FUNCTION, r"<parameter=([^>\n]{1,100})>(\r?\n)?", "</parameter>", "</function>|</tool_call>"),
    _Markup(_GLM, r"<arg_key>([^<\n]{1,100})</arg_key>\s*+<arg_value>()", "</arg_value>", "</tool_call>"),
    _Markup(
        _INVOKE,
        rf'<{_DSML}parameter name="([^"\n]{{1,100}})"[^>\n]{{0,40}}>()',
        f"</{_DSML}parameter>",
        f"</{_DSML}invoke>",
    ),
)


@dataclass(frozen=True)
class Found:
    calls: list[RawCall]
    end: int


def read_tagged(text: str, opener: re.Match[str]) -> Found | None:
    wrapper = _WRAPPER.match(text, opener.end())
    start = wrapper.end() if wrapper else opener.end()
    if inner := re.fullmatch(_SECTION, opener[0]) and _CALL_IN_SECTION.match(text, start):
        return read_tagged(text, inner)
    if opener[0] == "<function=" or _INVOKE.match(opener[0]):
        found = _marked_up(text, opener.start())
    elif opener[0].endswith("functions."):
        found = _named(text, _HARMONY.match(text, start))
    else:
        found = _marked_up(text, start) or _gemma(text, start) or _separated(text, start)
        found = found or _named(text, _NAMED.match(text, start)) or read_bare(text, start)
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


def _separated(text: str, start: int) -> Found | None:
    """DeepSeek's and Kimi's: a token between the name and the JSON."""
    head = _SEPARATED.match(text, start)
    found = _named(text, head)
    return Found(found.calls, _after(_FENCE_END, text, found.end)) if found and head and "```" in head[0] else found


def _marked_up(text: str, start: int) -> Found | None:
    for markup in _MARKUPS:
        if head := markup.head.match(text, start):
            return _named(text, head) if text.startswith("{", head.end()) else _raw_arguments(text, head, markup)
    return None


def _raw_arguments(text: str, head: re.Match[str], markup: _Markup) -> Found | None:
    opener, end = re.compile(markup.opener), re.compile(markup.end)
    closers = re.compile(rf"{markup.closer}\s*+(?={markup.opener}|{markup.end}|\Z)")
    arguments, position = {}, head.end()
    while argument := opener.match(text, position):
        closer = closers.search(text, argument.end())
        value = text[argument.end() : closer.start()] if closer else ""
        # With an opener in it that it does not close, the value has run on into the next argument or call.
        if not closer or len(opener.findall(value)) > len(re.findall(markup.closer, value)):
            return _broken(text, head[1], position)
        arguments[argument[1].strip()] = value if argument[2] == "" else value.removesuffix(argument[2] or "\n")
        position = closer.end()
    if not end.match(text, position):
        return _broken(text, head[1], position) if arguments or position == len(text) else None
    return Found([RawCall(name=plain_name(head[1]), arguments=arguments)], position)


def _gemma(text: str, start: int) -> Found | None:
    """JSON, but for bare keys, and a token where a quote would be."""
    if not (head := _GEMMA.match(text, start)):
        return None
    parts, position, depth = [], head.end(), 0
    while token := _GEMMA_TOKEN.match(text, position):
        parts.append(token["other"] or (f'"{token["key"]}":' if token["key"] else json.dumps(token["string"])))
        position, depth = token.end(), depth + (token["other"] == "{") - (token["other"] == "}")
        if depth == 0:
            return Found([RawCall(name=plain_name(head[1]), arguments=" ".join(parts))], position)
    return _broken(text, head[1], start)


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
