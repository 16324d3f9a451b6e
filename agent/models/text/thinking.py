"""Reasoning that a server has left in the text of a reply."""

import re
from collections.abc import Callable

_PAIRS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis<|message|>": "<|end|>",
}
_FINAL = re.compile(r"(<\|start\|>assistant)?<\|channel\|>final<\|message\|>")
_LONE_CLOSER = re.compile(r"(?<!`)</think>[ \t]*(?:\r?\n|\Z|(?=<))")


def split_thinking(text: str) -> tuple[str, str]:
    """The reasoning and the rest. Only leading reasoning counts: later tags may be a file's content."""
    thoughts, position = [], _skip_space(text, 0)
    while opener := next((tag for tag in _PAIRS if text.startswith(tag, position)), None):
        end = text.find(_PAIRS[opener], position)
        end = len(text) if end < 0 else end
        thoughts.append(text[position + len(opener) : end].strip())
        position = _skip_space(text, end + len(_PAIRS[opener]))
    if not thoughts and (closer := _LONE_CLOSER.search(text)):
        # The template wrote the opening tag, unless this one closes a quoted tag or lies inside a call.
        before = text[: closer.start()]
        if "<think>" not in before and before.count("<parameter=") == before.count("</parameter>"):
            thoughts, position = [before.strip()], _skip_space(text, closer.end())
    if final := _FINAL.match(text, position):
        return "\n".join(thoughts), text[final.end() :].removesuffix("<|return|>")
    return "\n".join(thoughts), text[position:] if thoughts else text


def _skip_space(text: str, position: int) -> int:
    while text[position : position + 1].isspace():
        position += 1
    return position


def without_thinking(say: Callable[[str], None]) -> Callable[[str], None]:
    """Pass streamed text on to `say`, less any reasoning at its start."""
    held, closer, passing = "", "", False

    def take(piece: str) -> None:
        nonlocal held, closer, passing
        if not passing:
            held = (held + piece).lstrip()
            closer = closer or next((end for start, end in _PAIRS.items() if held.startswith(start)), "")
            if closer:
                _, found, rest = held.partition(closer)
                held, closer = (rest.lstrip(), "") if found else (held[-len(closer) :], closer)
            if closer or any(start.startswith(held) for start in _PAIRS):
                return
            piece, passing = held, True
        if piece:
            say(piece)

    return take
