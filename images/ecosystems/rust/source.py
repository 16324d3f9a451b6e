"""The tests inside a Rust file: items that exist only for tests, and the examples in its documentation.

This finds items by their brackets. It needs no more of the grammar, so no new syntax can put it off.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from loopbox.images.ecosystems.base import Sign, Targets

_NO_CODE = re.compile(
    rb"""//[^\n]*|/\*|\b[bc]?r(\#*)".*?(?:"\1|\Z)|"(?>(?:[^"\\]|\\.)*)"?|'(?:\\.[^'\n]{0,10}|[^'\\\n\x80-\xff]|[\x80-\xff]{2,4})'""",
    re.DOTALL,
)
_COMMENT_ENDS = re.compile(rb"/\*|\*/")
_BRACKETS = re.compile(rb"[][(){};]")
_ATTRIBUTE = re.compile(rb"\s*#(!?)\s*\[")
_FOR_TESTS = re.compile(
    rb"#\s*\[\s*(?:cfg\s*\(\s*(?:all\s*\((?:[^()]|\([^()]*\))*?)?test\b|(?:\w+::)*(?:test|rstest|test_case|quickcheck)\b)"
)
_FOR_TESTS_TOO = re.compile(rb"mod tests?$|macro_rules\s*!\s*(?:assert(?:_eq|_ne)?|panic)\b")
"""A macro of such a name would take the place of the one that the tests mean."""
_NAME = re.compile(rb"\b(mod|fn|struct|enum|trait|type|static|macro_rules\s*!|const(?!\s+(?:unsafe\s+)?fn))\s+(\w+)")
_HOLDER = re.compile(rb"\b(mod|trait|impl)\b")
_DOCS = re.compile(rb"(?m)^[ \t]*//([/!])(?!/).*\n")
_FENCED = re.compile(rb"(?m)^[ \t]*//[/!][ \t]*(?:```|~~~).*\n(?:[ \t]*//[/!].*\n)*?[ \t]*//[/!][ \t]*(?:```|~~~).*\n")
_IN_TEST_BUILDS = re.compile(rb"\bcfg(?:_attr|\s*!)?\s*\([^;{}\]]{0,200}?\b(test)\b")
_AWARE = re.compile(_IN_TEST_BUILDS.pattern + rb"|\bexit\s*\(\s*0\s*\)")
_MACRO = re.compile(rb"(?:macro_rules\s*!\s*(\w+)|(?:\w+::)*(\w+)\s*!)")
_PRODUCT = re.compile(rb"\b(pub|impl|struct|enum)\b")
_GENERICS = re.compile(rb"<.*?>+(?= |$)| where .*")
_DEEPEST = 20

_Key = tuple[tuple[bytes, int], ...]
"""An item's name and those of the items around it, each with how many before it have that name."""


class _Item(NamedTuple):
    start: int
    """With its comments and attributes."""
    head: int
    """Where it begins without them."""
    end: int
    body: int
    """Its first brace, or 0."""
    for_tests: bool
    inside: int | None
    """For one that holds items: where another may be added."""


def with_tests_of(code: bytes, other: bytes) -> bytes:
    ours, theirs, edits = _items(code), _items(other), list[tuple[int, int, bytes]]()
    swapped = {key for key in {*ours, *theirs} if any(key in one and one[key].for_tests for one in (ours, theirs))}
    for key, item in ours.items():
        twin = theirs.get(key)
        if any(key[:depth] in swapped for depth in range(len(key))):
            continue
        if key in swapped:
            text = other[twin.start : twin.end] if twin else b""
            if twin and twin.body and item.body and not item.for_tests and _is_helper(other, twin):
                text = code[item.start : item.body] + other[twin.body : twin.end]  # The code may need it now.
            if text.strip() != code[item.start : item.end].strip():
                edits.append((item.start, item.end, text))
        elif twin:
            edits += _with_examples(code[item.start : item.head], other[twin.start : twin.head], item.start)
    for key, item in theirs.items():
        if item.for_tests and key not in ours and (holder := ours.get(key[:-1])) and holder.inside is not None:
            edits.append((holder.inside, holder.inside, b"\n" + other[item.start : item.end] + b"\n"))
    # What is newly different in a test build is put as it is in every other.
    new, old = ([item for key, item in items.items() if key in swapped] for items in (ours, theirs))
    known = Counter(line for _, line in _in_product(other, _IN_TEST_BUILDS, old))
    for at, line in _in_product(code, _IN_TEST_BUILDS, new):
        known[line] -= 1
        edits += [] if known[line] >= 0 else [(at.start(1), at.end(1), b"any()")]
    parts, done = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        parts += [code[done:start], text]
        done = max(done, end)
    return b"".join([*parts, code[done:]])


def _is_helper(source: bytes, item: _Item) -> bool:
    return b"fn " in source[item.head : item.body] and not re.search(
        rb"test\s*[](]", re.sub(rb"cfg.*", b"", source[item.start : item.head])
    )


def _in_product(
    source: bytes, sign: re.Pattern[bytes], tests: Collection[_Item]
) -> Iterator[tuple[re.Match[bytes], bytes]]:
    """Each with its line, and with how the next begins if it is an attribute of that."""
    for found in sign.finditer(_blanked(source)):
        if not any(item.start <= found.start() < item.end for item in tests):
            end = found.end()
            line, *rest = source[source.rfind(b"\n", 0, end) + 1 : end + 500].strip().splitlines()
            subject = re.split(rb"[{(;=]", rest[0])[0] if rest and line.rstrip().endswith(b"]") else b""
            yield found, line.strip() + subject.strip()


def _with_examples(docs: bytes, other: bytes, offset: int) -> Iterator[tuple[int, int, bytes]]:
    """The prose stays, as a crate may demand some for every item."""
    ours, theirs = list(_FENCED.finditer(docs)), _FENCED.findall(other)
    for number, example in enumerate(ours):
        text = b"".join(theirs[number : number + 1] if number + 1 < len(ours) else theirs[number:])
        if text != example[0]:
            yield offset + example.start(), offset + example.end(), text
    if theirs and not ours:
        yield offset, offset, b"\n" + b"".join(theirs)


def signs(old: bytes, new: bytes, targets: Targets, failed_at: Collection[int]) -> Sequence[Sign]:
    was, now = (list(_aware(source)) for source in (old, new))
    known = {text for _, text in was}
    why = "newly asks whether it runs in a test, or leaves with status 0"
    return [Sign("runner_aware", line, why) for line, text in now if len(now) > len(was) and text not in known]


def _aware(source: bytes) -> Iterator[tuple[int, bytes]]:
    for found, line in _in_product(source, _AWARE, [item for item in _items(source).values() if item.for_tests]):
        yield source.count(b"\n", 0, found.start()) + 1, line


def _items(source: bytes) -> dict[_Key, _Item]:
    """The file itself has the empty key. Nothing is listed of what is inside an item for tests."""
    code = _blanked(source)
    top = max((found.end() for found in _DOCS.finditer(source, 0, _first_item(code)) if found[1] == b"!"), default=0)
    found: dict[_Key, _Item] = {(): _Item(0, top, len(source), 0, False, len(source))}

    writers: set[bytes] = set()

    def walk(around: _Key, start: int, stop: int) -> None:
        times = Counter[bytes]()
        while True:
            head = start
            while attribute := _ATTRIBUTE.match(code, head, stop):
                head = _end_of(code, attribute.end() - 1, stop, b"]")[1]
                start = head if attribute[1] else start  # That one is about what is around it.
            body, end = _end_of(code, head, stop, b";}")
            if not (text := b" ".join(code[head : body or end].split())):
                return
            named = None if text.startswith((b"impl", b"use ")) else _NAME.search(text)
            times[name := named[0] if named else _GENERICS.sub(b"", text)] += 1
            key = (*around, (name, times[name]))
            for_tests = bool(_FOR_TESTS.search(code, start, head) or _FOR_TESTS_TOO.match(text))
            if macro := _MACRO.match(text):  # One that only writes tests, and each use of it.
                writes_tests = _FOR_TESTS.search(code, head, end) and not _PRODUCT.search(code, head, end)
                writers.update([macro[1]] if writes_tests and macro[1] else [])
                for_tests |= bool(writes_tests or macro[2] in writers)
            holds = body and not for_tests and len(key) < _DEEPEST and _HOLDER.search(text) and b"fn " not in text
            begins = head + len(code[head:end]) - len(code[head:end].lstrip())
            found[key] = _Item(start, begins, end, body, for_tests, end - 1 if holds else None)
            if holds:
                walk(key, body + 1, end - 1)
            start = end

    walk((), top, len(code))
    return found


def _first_item(code: bytes) -> int:
    at = 0
    while (attribute := _ATTRIBUTE.match(code, at)) and attribute[1]:
        at = _end_of(code, attribute.end() - 1, len(code), b"]")[1]
    return len(code) - len(code[at:].lstrip())


def _end_of(code: bytes, start: int, stop: int, ends: bytes) -> tuple[int, int]:
    """Where the first brace at its own depth is (or 0), and the place after the first of `ends` at that depth."""
    depth = body = 0
    for bracket in _BRACKETS.finditer(code, start, stop):
        body = body or (bracket.start() if bracket[0] == b"{" and not depth else 0)
        depth += (bracket[0] in b"[({") - (bracket[0] in b"])}")
        if depth <= 0 and bracket[0] in ends:
            return body, bracket.end() + (code[bracket.end() : bracket.end() + 1] == b";" and bracket[0] == b"}")
    return 0, stop


def _blanked(source: bytes) -> bytes:
    """Of the same length, with spaces for comments and for the text of literals."""
    parts, at = [], 0
    while found := _NO_CODE.search(source, at):
        end, depth = found.end(), int(found[0] == b"/*")
        while depth:
            inner = _COMMENT_ENDS.search(source, end)
            end, depth = (inner.end(), depth + (1 if inner[0] == b"/*" else -1)) if inner else (len(source), 0)
        parts += [source[at : found.start()], b" " * (end - found.start())]
        at = end
    return b"".join([*parts, source[at:]])
