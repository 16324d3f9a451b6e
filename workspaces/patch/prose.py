"""The text between the sections of a patch: messages, code fences, signatures.

It is passed over, but whatever in it looks like a change is refused or reported. Half a patch must never be judged as
the whole.
"""

import codecs
import os
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from loopbox.base.errors import InputError
from loopbox.base.text import one_line

AGAIN = "Make the patch again."
MOVES_SUBMODULE = "it moves a submodule to another commit, and holds none of that commit's files."
COLOUR = re.compile(rb"\x1b\[[\d;]*m")
ENVELOPE = re.compile(rb"From (?:[0-9a-f]{40,64} |\S+ +\w{3} \w{3} +\d+ \d\d:)")

_LOG_ENTRY = re.compile(rb"commit [0-9a-f]{7,64}\b")
_START = re.compile(rb"([ \t>]*)(?:diff --git |--- .*\n\1\+\+\+ )")
_FENCE = re.compile(rb"[ \t>]*(?:```|~~~)[`~]* *(\w*)")
_LIST_OR_RULE = re.compile(rb"- \S|-{3,}\r?\n")
_DIFFSTAT = re.compile(rb" \S.* \| +(\d|Bin)")
_REFUSED = {
    "it shows a merge. Make it with git diff BASE TIP.": [rb"diff --(cc|combined) "],
    f"it belongs to no file. {AGAIN}": [rb"@@+ -\d", rb"@@( @@)?\s*$", rb"diff --git ", rb"GIT binary patch"],
    f"no numbered hunk follows the file's names. {AGAIN}": [rb"--- .*\n[ \t>]*\+\+\+ "],
    "this part is not a unified diff. Make it with git diff or diff -u.": [
        rb"\*\*\* .*\n[ \t>]*--- ",
        rb"\d[\d,]*[acd]\d[\d,]*\r?\n[ \t]*[<>]",
        rb"\*\*\* (Begin Patch|\w+ File:)",
        rb"<{7} SEARCH",
    ],
    "it names a changed file without its content. Make it with git diff --binary.": [
        rb"(Binary files|Files) .* and .* differ\r?$",
        rb"Binary file .* has changed",
        rb"Cannot display: file marked",
    ],
    "diff cannot state this change. Make it with git diff.": [rb"Symbolic links .* differ", rb"File .* while file "],
    MOVES_SUBMODULE: [rb"Submodule \S+ \w{7,}\.\."],
    "the mail is not whole. Save it as it came.": [rb"(?i:content-transfer-encoding: *(base64|quoted-printable))"],
}
"""Why each thing may not stand between the sections, and how it starts. A pattern sees two lines."""
_REFUSALS = {why: re.compile(rb"[ \t>]*(?:%s)" % b"|".join(starts), re.MULTILINE) for why, starts in _REFUSED.items()}

SkipKind = Literal["only_in", "no_content", "in_message", "as_text"]


class Skipped(NamedTuple):
    """A line that tells of a change which the patch does not make."""

    kind: SkipKind
    line: str


class Unreadable(InputError):
    def __init__(self, line: int, text: bytes, why: str) -> None:
        super().__init__(f"The patch cannot be read at line {line} ({one_line(os.fsdecode(text), 60)}): {why}")
        self.line = line


class ProseReader:
    def __init__(self, lines: list[bytes], skipped: list[Skipped]) -> None:
        self.lines, self.at, self.skipped = lines, 0, skipped
        self.in_diff_fence = False

    def peek(self, ahead: int = 0) -> bytes:
        return self.lines[self.at + ahead] if self.at + ahead < len(self.lines) else b""

    def take(self) -> bytes:
        self.at += 1
        return self.peek(-1)

    def broken(self, why: str) -> Unreadable:
        at = min(self.at, len(self.lines) - 1)
        return Unreadable(at + 1, self.lines[at], why)

    def skip(self, kind: SkipKind) -> None:
        self.skipped.append(Skipped(kind, one_line(os.fsdecode(self.take()), 200)))

    def find(self, wanted: Callable[[bytes], object], ahead: int = 0) -> int:
        """The number of the next `wanted` line, or the end. `wanted` may peek: the reader is at the line meanwhile."""
        start = self.at
        self.at += ahead
        while self.peek() and not wanted(self.peek()):
            self.at += 1
        found, self.at = min(self.at, len(self.lines)), start
        return found

    def straighten(self) -> None:
        """If a section starts here, take off any indentation, quote marks and CRLF that pasting gave it."""
        self.lines[self.at] = self.peek().removeprefix(codecs.BOM_UTF8) or b"\n"
        if not (start := _START.match(self.peek() + self.peek(1))):
            return
        margin, is_crlf = start[1], self.peek().endswith(b"\r\n")
        for n in range(self.at, len(self.lines)) if margin or is_crlf else ():
            line = self.lines[n]
            is_blank = line.rstrip() in (b"", margin.rstrip()) and not line.startswith(margin)
            if not (is_blank or line.startswith(margin)) or (is_crlf and not line.endswith(b"\r\n")):
                break
            line = b"\n" if is_blank else line[len(margin) :]
            self.lines[n] = line[:-2] + b"\n" if is_crlf and not is_blank else line
            if _FENCE.match(line) and line[:1] in b"`~":
                break

    def pass_over(self) -> None:
        """One line that is in no section, or a whole commit message."""
        line = self.peek()
        if ENVELOPE.match(line):
            self.skip_message(self.end_of_mail_message())
        elif _LOG_ENTRY.match(line) and self.peek(1).startswith((b"Author:", b"Merge:")):
            self.skip_message(self.find(lambda line: _LOG_ENTRY.match(line) or self.at_change(), 1))
        elif re.match(rb"[ \t>]*Only in .*: ", line):
            self.skip("only_in")
        elif re.match(rb"Binary files .*\.pyc differ\n|Property changes on: |Common subdirectories: ", line):
            self.skip("no_content")
        elif why := self.refusal():
            raise self.broken(why)
        elif fence := _FENCE.match(line):
            self.in_diff_fence = fence[1].lower() in (b"diff", b"patch", b"udiff")
            self.take()
        elif self.in_diff_fence and re.match(rb"\s*[-+](?!--?\s*$)", line):
            raise self.broken(f"this change is in no hunk. {AGAIN}")
        elif re.match(rb"([ \t]*)-(?!-).*\n\1\+", line + self.peek(1)):
            self.skip("as_text")
        else:
            self.take()

    def refusal(self) -> str | None:
        # The parts of a file that was put together from several may differ in colour and in encoding.
        text = COLOUR.sub(b"", (self.peek()[:2000] + self.peek(1)[:2000]).translate(None, b"\0\xfe\xff"))
        return next((why for why, pattern in _REFUSALS.items() if pattern.match(text)), None)

    def at_change(self) -> bool:
        """At the start of a change in any format, with no margin."""
        return self.peek()[:1] not in b" \t>" and bool(self.refusal() or self.peek().startswith(b"Only in "))

    def end_of_mail_message(self) -> int:
        """A message may quote a diff, and so may a cover letter and the notes below the three dashes."""
        end = self.find(ENVELOPE.match, 1)
        first = self.find(lambda _: self.at >= end or self.at_change(), 1)
        subject = next((line for line in self.lines[self.at : first] if line.startswith(b"Subject:")), b"")
        if re.match(rb"Subject: \[[^]]* 0+/\d+\]", subject) and end < len(self.lines):
            return end
        dashes = self.find(lambda line: self.at >= end or (line == b"---\n" and _DIFFSTAT.match(self.peek(1))))
        if dashes == end or b"---\n" in self.lines[self.at : first]:
            return first
        return self.find(lambda _: self.at >= end or self.at_change(), dashes - self.at)

    def skip_message(self, end: int) -> None:
        self.in_diff_fence = False
        while self.at < end:
            if _START.match(self.peek() + self.peek(1)) or self.peek().lstrip(b" \t>").startswith(b"@@ -"):
                self.skip("in_message")
                self.at = end
            else:
                self.at += 1

    def check_nothing_is_left(self) -> None:
        """A hunk whose counts are too small leaves its last changes in the text that follows."""
        start, after_gap = self.at, False
        while (line := self.peek()) and not self.at_end_of_hunks():
            if line[:1] in b"-+":
                # After an empty line, it may as well be a list. An editor may also have made that line of " ".
                if self.in_diff_fence or not (after_gap and _LIST_OR_RULE.match(line)):
                    raise self.broken(f"the hunk's line counts are wrong. {AGAIN}")
                if line.startswith(b"- "):
                    self.skip("as_text")
                    continue
            elif after_gap and line[:1] not in b" \t\r\n" and not self.in_diff_fence:
                break
            after_gap = after_gap or line in (b"\n", b"\r\n")
            self.at += 1
        self.at = start

    def at_end_of_hunks(self) -> bool:
        line, following = self.peek().removeprefix(codecs.BOM_UTF8), self.peek(1)
        is_signature = line in (b"-- \n", b"--\n") and following[:1] not in b" -+@\\\n"
        starts_more = _START.match(line + following) or ENVELOPE.match(line) or _LOG_ENTRY.match(line)
        return bool(is_signature or starts_more or self.refusal() or line.startswith((b"```", b"~~~", b"diff ")))
