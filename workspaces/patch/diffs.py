"""Read a patch as people write and save them, and restate it in the one form that `git apply` is given.

Only names and line ends are ever changed. Git applies the hunks, without fuzz.
"""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from loopbox.base.errors import InputError
from loopbox.base.text import one_line

from .prose import AGAIN, COLOUR, ENVELOPE, MOVES_SUBMODULE, ProseReader, Skipped

NEW_FILE = b"new file mode 100644\n"

_LINE = re.compile(rb"[^\n]*\n")
HUNK = re.compile(rb"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")
_META = re.compile(rb"(old mode|new mode|deleted file mode|new file mode|index|(?:dis)?similarity index) ")
_MOVE = re.compile(rb"(rename|copy) (from|to) (.*)")
_BINARY = re.compile(rb"(literal|delta) \d+\n|[A-Za-z][!-~]{5,}\n|\n")
_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_STAMP = re.compile(rb"\t.*| +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[.\d]*(?: [-+]\d{4})?$")
_EPOCH = re.compile(rb"\s(1970-01-01|1969-12-31) \d\d:\d\d:00|\s(Thu Jan  1|Wed Dec 31) \d\d:\d\d:00 19(70|69)")
_ESCAPES = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_EMPTY_BLOBS = (b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", b"473a0f4c3be8a93681a267e3b1e9a7dcda118543")


@dataclass(frozen=True)
class Section:
    """The part of a patch that is about one file. A name is None on the side where the file is absent."""

    old: str | None
    new: str | None
    body: tuple[bytes, ...] = ()
    meta: tuple[bytes, ...] = ()
    move: str = ""
    """Empty, "rename" or "copy". Git writes those names without a/ and b/."""
    from_git: bool = True
    labels: int | None = None
    """How many leading folders, such as a/ and b/, tell the two names apart. None if only one name was given."""
    commit: int = 0
    """The number of its commit, in a series of mails."""

    @property
    def paths(self) -> list[str]:
        return [path for path in dict.fromkeys((self.old, self.new)) if path is not None]

    def render(self) -> bytes:
        first, last = self.paths[0], self.paths[-1]
        lines = [b"diff --git %s %s\n" % (quote("a/" + first), quote("b/" + last)), *self.meta]
        if self.move:
            lines += [b"%s from %s\n" % (self.move.encode(), quote(first))]
            lines += [b"%s to %s\n" % (self.move.encode(), quote(last))]
        if self.body and self.body[0].startswith(b"@@"):
            lines += [b"--- %s\n" % (quote("a/" + first) if self.old else b"/dev/null")]
            lines += [b"+++ %s\n" % (quote("b/" + last) if self.new else b"/dev/null")]
        return b"".join([*lines, *self.body])

    def fitted(self, target: bytes) -> "Section":
        """With the line ends of the file that it is for, if each of the two has one kind and they differ."""
        following = [*self.body[1:], b""]
        whole = [n for n, line in enumerate(self.body) if line[:1] in b" -+" and not following[n].startswith(b"\\")]
        ours = {self.body[n].endswith(b"\r\n") for n in whole if self.body[n][:1] != b"+"}
        crlf = target.count(b"\r\n")
        if ours != {not crlf} or crlf not in (0, target.count(b"\n")):
            return self
        body = list(self.body)
        for n in whole:
            body[n] = body[n][:-1].removesuffix(b"\r") + (b"\r\n" if crlf else b"\n")
        return replace(self, body=tuple(body))


def quote(path: str) -> bytes:
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], os.fsencode(path))


def _unquote(name: bytes) -> str:
    def unescape(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 8) if len(found[1]) == 3 else _ESCAPES.get(found[1][0], found[1][0])])

    if re.fullmatch(_QUOTED, name):
        name = re.sub(rb"\\([0-3][0-7]{2}|.)", unescape, name[1:-1])
    return os.fsdecode(name)


def as_written(data: bytes) -> bytes:
    """Undo what saving it on Windows, or copying it from a terminal, did to a patch."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    elif b"\0" in data[:2]:
        data = data.decode("utf-16-le" if data[0] else "utf-16-be", errors="replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if re.search(rb"\A(?:.*\n){0,8}?\x1b\[[\d;]*m(diff|---|commit) ", data):
        data = COLOUR.sub(b"", data)
    if (header := re.search(rb"^(diff --git|\+\+\+) .*", data, re.MULTILINE)) and header[0].endswith(b"\r"):
        data = data.replace(b"\r\n", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def parse(data: bytes, skip: Callable[[Skipped], None] = lambda skipped: None) -> list[Section]:
    text, skipped = as_written(data), list[Skipped]()
    sections = list(_Reader(_LINE.findall(text), skipped).sections())
    if not sections and any(item.kind == "only_in" for item in skipped):
        raise InputError("The patch only names files that one side lacks. Make it with diff -ruN.")
    if not sections and text.strip():
        raise InputError("This is not a patch. loopbox reads what git diff, git format-patch and diff -u write.")
    for item in skipped:
        skip(item)
    return sections


class _Reader(ProseReader):
    def sections(self) -> Iterator[Section]:
        commit = 0
        while self.peek():
            self.straighten()
            if self.peek().startswith(b"diff --git "):
                yield replace(self.git_section(), commit=commit)
            elif self.at_names():
                yield replace(self.plain_section(), commit=commit)
            else:
                commit += bool(ENVELOPE.match(self.peek()))
                self.pass_over()

    def at_names(self) -> bool:
        return self.peek().startswith(b"--- ") and self.peek(1).startswith(b"+++ ") and self.peek(2).startswith(b"@@")

    def name(self) -> str | None:
        name = _unquote(_STAMP.sub(b"", self.take()[4:-1]))
        return None if name == "/dev/null" else name

    def plain_section(self) -> Section:
        was_absent, is_absent = _EPOCH.search(self.peek()), _EPOCH.search(self.peek(1))
        old, new, body = self.name(), self.name(), self.hunks()
        if old is None and new is None:
            raise self.broken("it names no file.")
        labels = _labels(old, new)
        if was_absent and new and body[0].startswith(b"@@ -0,0 "):
            old = None
        elif is_absent and old and b" +0,0 @@" in body[0]:
            old, new = new, None
        meta = (NEW_FILE,) if old is None else (b"deleted file mode 100644\n",) if new is None else ()
        return Section(old, new, body, meta, from_git=False, labels=labels)

    def git_section(self) -> Section:
        header = self.take()[len(b"diff --git ") : -1]
        meta, move, moved = [], "", {}
        while True:
            if _META.match(self.peek()):
                meta.append(self.take())
            elif found := _MOVE.match(self.peek()):
                move, moved[found[2]] = found[1].decode(), _unquote(found[3])
                self.take()
            else:
                break
        if any(re.search(rb" 160000\n", line) for line in meta):
            raise self.broken(MOVES_SUBMODULE)
        names: tuple[str | None, str | None] = _header_names(header)
        labels = None if move else _labels(*names)
        body: tuple[bytes, ...] = ()
        if self.at_names():
            names, body = (self.name(), self.name()), self.hunks()
        elif self.peek() == b"GIT binary patch\n":
            body = self.binary()
        elif _lacks_content(meta, move):
            raise self.broken(self.refusal() or f"the change to {one_line(os.fsdecode(header))} is missing. {AGAIN}")
        if move:
            names = moved.get(b"from"), moved.get(b"to")
        old = None if any(line.startswith(b"new file") for line in meta) else names[0]
        new = None if any(line.startswith(b"deleted file") for line in meta) else names[1]
        if not (old or new) or (move and not (old and new)):
            raise self.broken(f"cannot tell which file is meant by {one_line(os.fsdecode(header))}.")
        return Section(old, new, body, tuple(meta), move, labels=labels)

    def binary(self) -> tuple[bytes, ...]:
        lines = [self.take()]
        while self.peek().startswith((b"literal ", b"delta ")):
            if not _BINARY.fullmatch(self.peek()):
                raise self.broken(f"its binary data is damaged. {AGAIN}")
            while self.peek() != b"\n" and _BINARY.fullmatch(self.peek()):
                lines.append(self.take())
            lines.append(self.take() if self.peek() == b"\n" else b"\n")
        return tuple(lines)

    def hunks(self) -> tuple[bytes, ...]:
        lines = []
        while counts := HUNK.match(self.peek()):
            lines.append(self.take())
            old, new = (int(count or 1) for count in counts.group(2, 4))
            while old or new or self.peek().startswith(b"\\"):
                # Editors strip the space that an empty line of context starts with.
                line = b" " + self.peek() if self.peek() in (b"\n", b"\r\n") else self.peek()
                old, new = old - line.startswith((b" ", b"-")), new - line.startswith((b" ", b"+"))
                if old < 0 or new < 0 or not line.startswith((b" ", b"-", b"+", b"\\")):
                    raise self.broken(f"the hunk is cut short, or its line counts are wrong. {AGAIN}")
                lines.append(line)
                self.take()
        if not lines:
            raise self.broken(f"the hunk has no line numbers. {AGAIN}")
        self.check_nothing_is_left()
        return tuple(lines)


def _lacks_content(meta: list[bytes], move: str) -> bool:
    """Whether a section with no hunk should have had one. A rename, a new mode and an empty file need none."""
    if not (ids := re.search(rb"^index (\w+)\.\.(\w+)", b"".join(meta), re.MULTILINE)):
        return not (meta or move)
    return ids[1] != ids[2] and not all(
        not side.strip(b"0") or any(empty[: len(side)] == side[: len(empty)] for empty in _EMPTY_BLOBS)
        for side in ids.groups()
    )


def _labels(old: str | None, new: str | None) -> int | None:
    if not (old and new):
        return None
    first, second = old.split("/"), new.split("/")
    return next((depth for depth in range(len(second)) if first[depth:] == second[depth:]), 0)


def _header_names(header: bytes) -> tuple[str | None, str | None]:
    """From `a/NAME b/NAME`, where NAME may hold spaces."""
    if quoted := re.fullmatch(rb"(%s|\S+) (%s|\S+)" % (_QUOTED, _QUOTED), header):
        return _unquote(quoted[1]), _unquote(quoted[2])
    for space in re.finditer(b" ", header[:10_000]):
        old, new = header[: space.start()], header[space.end() :]
        if old == new or (b"/" in old and old.partition(b"/")[2] == new.partition(b"/")[2]):
            return os.fsdecode(old), os.fsdecode(new)
    return None, None
