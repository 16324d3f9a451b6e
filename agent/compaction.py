"""Where to cut a conversation, and what to put in place of the middle. Pure functions.

The first message is the task and always stays. A cut falls only in front of a reply, so a reply and its results
stay together.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from loopbox.base.text import cut, one_line

from . import tokens
from .messages import Message, Prompt, Reply
from .transcript import clipped, rewritten

CLIPS = (8000, 4000, 2000, 1000, 500, 250, 120)
_PREFACE = "Earlier turns were folded into these notes to save space. The workspace has all your changes."


@dataclass(frozen=True)
class Cut:
    """How many of the last messages stay, and the characters to which each of their texts is cut."""

    kept: int
    clip: int | None = None


def choose_cut(messages: Sequence[Message], room: int) -> Cut:
    """The most recent whole turns that fit in `room` tokens. If not even one does, that one with its texts cut."""
    best = size = 0
    for kept, message in enumerate(reversed(messages[1:]), 1):
        size += tokens.of_message(message)
        if not isinstance(message, Reply):
            continue
        if size > room:
            return Cut(best) if best else _clip(messages[-kept:], room)
        best = kept
    return Cut(best)


def _clip(turn: Sequence[Message], room: int) -> Cut:
    for clip in CLIPS:
        if sum(tokens.of_message(rewritten(message, clip)) for message in turn) <= room:
            return Cut(len(turn), clip)
    return Cut(0)


def as_plain_text(messages: Sequence[Message], room: int) -> str:
    """For the request for a summary. As plain text it is valid on every wire, and invites no tool call."""
    text = ""
    for clip in CLIPS[2:]:
        text = "\n".join(line for message in messages for line in _lines(message, clip))
        if tokens.of_text(text) <= room:
            break
    return fitted(text, room)


def _lines(message: Message, clip: int) -> list[str]:
    if isinstance(message, Prompt):  # Earlier notes are among these, and are worth more than any one result.
        return [f"[told] {cut(message.text, clip * 8)}"]
    if not isinstance(message, Reply):
        return [f"[result] {cut(message.text, clip)}"]
    calls = [f"[call] {c.tool} {json.dumps(clipped(c.args, clip), ensure_ascii=False)}" for c in message.calls]
    return [f"[agent] {cut(message.text, clip)}", *calls] if message.text else calls


def fold(messages: Sequence[Message]) -> str:
    """Notes made without a model: the earlier notes, then a line for each call and how it went."""
    lines: list[str] = []
    for message in messages:
        if isinstance(message, Prompt) and message.gist is not None:
            lines.append(message.gist)
        else:
            lines.extend(one_line(line, 160) for line in _lines(message, 200))
    return "\n".join(lines)


def notes(gist: str, changed: Sequence[str], last_check: str, instructions: Sequence[str], room: int) -> Prompt:
    """The gist, with the facts that loopbox knows better than any model. At most `room` tokens."""
    facts = [f"## Files changed\n{fitted(', '.join(changed), room // 8)}"] if changed else []
    if last_check:
        facts.append(f"## Last check result\n{fitted(last_check, room // 5)}")
    if instructions:
        facts.append("## Later instructions from the user\n" + fitted("\n\n".join(instructions), room // 3))
    left = room - sum(map(tokens.of_text, [_PREFACE, *facts])) - 4
    gist = fitted(gist, left)
    return Prompt(fitted("\n\n".join([_PREFACE, gist, *facts]), room), gist)


def fitted(text: str, room: int) -> str:
    """`text` with its middle cut, so that it takes at most `room` tokens."""
    limit, short = len(text), text
    while short and (size := tokens.of_text(short)) > room:
        limit = max(0, min(limit - 1, limit * room // size))
        short = cut(text, limit)
    return short
