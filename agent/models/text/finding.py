"""Calls that arrive as text, told apart from prose that only quotes one.

A call in a family's own tags counts if it has its lines to itself or ends the reply. One that is bare or fenced
counts only if it ends the reply. Neither counts after words that present it as an example. Time is linear in the text.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from loopbox.agent.models.wires.base import RawCall

from .shapes import TAGGED, read_bare, read_tagged

_MISSES = 40
"""A false start can cost a pass over the text, so only so many are followed up."""

_START = re.compile(
    rf"(?P<tag>{TAGGED})|(?P<fence>^[ \t]{{0,8}}(?:```++|~~~++)|(?<!`)```++\w{{0,20}}$)"
    r"|^[ \t]{0,8}(?:(?P<result><tool_response>)"
    r"|(?P<bare>\{\s*+[\"'](?:name|type|id|tool|function|arguments|parameters)[\"']|\[\s*+(?:\{|[\w.]{1,100}\()))",
    re.M,
)
_ANY_MARKUP = re.compile(
    rf"{TAGGED}|<arg_key>|<invoke name=|(?<!\w)<[^\s<>/]{{0,30}}(?:tool|function).?(?:call|use|code)[^\s<>]{{0,30}}>"
    r"|^[ \t]{0,8}```tool_(?:code|call)|(?P<fence>^[ \t]{0,8}(?:```++|~~~++))",
    re.M | re.I,
)
_NEXT_BARE = re.compile(r"[ \t]*+[;,]?[ \t]*+(?=\{\s*+\"name\")")
_BETWEEN = re.compile(r"(?>(?:[\s;,]|```+[\w-]{0,20}|~~~+[\w-]{0,20})*)")
_EXAMPLE = re.compile(
    r"\b(for (example|instance)|an example|example( call)?:|looks? like( this)?:|(syntax|format) is"
    r"|would (look|be|have)|(I|you|one) (could|would|might) (call|run|use|write|send)|you (can|may) (call|run|use)"
    r"|I (ran|called|used|sent)\b[^,;]*:|(do not|don't|not|never|won't) (run|call|execute) (this|it|the following))",
    re.I,
)
_INTENT = re.compile(r"\b(let me|let['\u2019]s|I(['\u2019]ll| will| need to| am going to)(?! not| never))\b", re.I)


@dataclass(frozen=True)
class _Span:
    start: int
    end: int
    calls: list[RawCall]
    marked: bool
    """In a family's own tags, and in no code fence."""


def find_calls(text: str, tools: Collection[str], *, any_name: bool = False) -> tuple[str, list[RawCall]]:
    """The text without its calls, and the calls. With `any_name`, a tagged call need not name one of `tools`."""
    spans: list[_Span] = []
    limit = len(text)
    for span in _spans(text):
        if not span.calls:
            if spans:  # The model went on to make up a result, and all that follows rests on it.
                limit = span.start
                break
        elif (any_name and span.marked) or all(call.name in tools for call in span.calls):
            spans.append(span)
    meant = [span for run in _runs(text, spans) if _is_meant(text, run, limit) for span in run]
    if not meant:
        return text, []
    edges = [0, *(edge for span in meant for edge in (span.start, span.end)), limit]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    prose = (re.sub(r"(```|~~~)[\w-]{1,20}\Z", "", gap.strip()) for gap in gaps if not _BETWEEN.fullmatch(gap))
    return "\n".join(map(_without_open_fence, prose)).strip(), [call for span in meant for call in span.calls]


def holds_call_markup(text: str) -> bool:
    """Whether a text, without the calls that could be read, has markup of one that it does not just quote."""
    fenced = False
    for match in islice(_ANY_MARKUP.finditer(text), 10 * _MISSES):
        if match["fence"]:
            fenced = not fenced
        elif not fenced and not _is_quoted(text, match.start()):
            rest = text[match.end() : match.end() + 400]
            opens_line = not text[max(0, match.start() - 20) : match.start()].rpartition("\n")[2].strip()
            if opens_line or re.match(r"\s*+[\w.:-]{0,100}\s*+[<{]", rest):
                return True
    return False


def _without_open_fence(prose: str) -> str:
    return prose.removesuffix("```").strip() if prose.count("```") % 2 else prose.strip()


def _spans(text: str) -> Iterator[_Span]:
    position, misses, fenced = 0, 0, False
    while misses < _MISSES and (match := _START.search(text, position)):
        position = match.end()
        if match["fence"]:
            fenced = not fenced
        elif match["result"]:
            yield _Span(match.start(), position, [], marked=False)
        elif found := read_tagged(text, match) if match["tag"] else read_bare(text, match.start("bare")):
            yield _Span(match.start(), found.end, found.calls, marked=bool(match["tag"]) and not fenced)
            position = found.end
            while (gap := _NEXT_BARE.match(text, position)) and (found := read_bare(text, gap.end())):
                yield _Span(position, found.end, found.calls, marked=bool(match["tag"]) and not fenced)
                position = found.end
            misses += gap is not None
        else:
            misses += 1


def _runs(text: str, spans: list[_Span]) -> list[list[_Span]]:
    """Calls with no prose between them stand or fall together."""
    runs: list[list[_Span]] = []
    for span in spans:
        if runs and _BETWEEN.fullmatch(text, runs[-1][-1].end, span.start):
            runs[-1].append(span)
        else:
            runs.append([span])
    return runs


def _is_meant(text: str, run: list[_Span], limit: int) -> bool:
    start, end = run[0].start, run[-1].end
    if _is_quoted(text, start):
        return False
    if _BETWEEN.fullmatch(text, end, limit):
        return True
    same_line = text[max(0, start - 300) : start].rpartition("\n")[2].strip()
    return run[0].marked and not same_line and not text[end : end + 80].partition("\n")[0].strip()


def _is_quoted(text: str, start: int) -> bool:
    before = text[max(0, start - 300) : start]
    same_line = before.rpartition("\n")[2].strip()
    if same_line.count("`") % 2 or same_line.startswith(">") or _opens_quote(same_line):
        return True
    lead_in = re.split(r"[.!?]\s|\n", re.sub(r"(```|~~~)[\w-]*", "", before).strip().replace("e.g.", "for example"))[-1]
    return bool(_EXAMPLE.search(lead_in)) and not _INTENT.search(lead_in) and not lead_in.endswith((".", "!", "?"))


def _opens_quote(line: str) -> bool:
    return line.endswith("'") or (line.endswith('"') and line.count('"') % 2 == 1)
