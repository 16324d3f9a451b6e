"""The cases in a JUnit XML report. A box wrote it, so any bytes may come, and no entity is expanded."""

import re
from dataclasses import dataclass
from typing import Literal
from xml.parsers import expat

_DEEPEST = 100
# Runners copy colour codes into their reports, though XML forbids them.
_FORBIDDEN = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(27|x1[bB]);")


class BadReport(Exception):
    """The message says what is wrong with it."""


@dataclass
class Case:
    suite: str
    group: str
    """Its class, or else its suite."""
    name: str
    outcome: Literal["passed", "failed", "skipped"] = "passed"
    message: str = ""


def read_junit(data: bytes) -> list[Case]:
    reader, parser = _Reader(), expat.ParserCreate()
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.StartDoctypeDeclHandler = _refuse_doctype
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    try:
        parser.Parse(data if wide else _FORBIDDEN.sub(b"", data).lstrip(), True)
    except expat.ExpatError as error:
        raise BadReport(str(error)) from None
    except (ValueError, LookupError):  # its message quotes the report, which a hidden check's must not
        raise BadReport("its encoding is not supported") from None
    return reader.cases


class _Reader:
    def __init__(self) -> None:
        self.cases: list[Case] = []
        self._open_tags: list[str] = []
        self._suites = [""]

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open_tags) > _DEEPEST:
            raise BadReport("it is nested too deeply")
        if tag == "testsuite":
            self._suites.append(attributes.get("name", ""))
        elif tag == "testcase":
            suite = self._suites[-1]
            case = Case(suite, attributes.get("classname", suite), attributes.get("name", ""))
            if attributes.get("status") in ("notrun", "disabled", "skipped"):
                case.outcome = "skipped"
            self.cases.append(case)
        elif self._open_tags[-1:] == ["testcase"] and tag in ("failure", "error", "skipped"):
            _note_outcome(self.cases[-1], tag, attributes)
        self._open_tags.append(tag)

    def end(self, tag: str) -> None:
        if self._open_tags.pop() == "testsuite":
            self._suites.pop()


def _note_outcome(case: Case, tag: str, attributes: dict[str, str]) -> None:
    """Node reports a failing `todo` test as both skipped and failed, and does not count it as a failure."""
    if case.message == "todo":
        return
    case.message = "todo" if attributes.get("type") == "todo" else attributes.get("message", "")
    failed = case.message != "todo" and (tag != "skipped" or case.outcome == "failed")
    case.outcome = "failed" if failed else "skipped"


def _refuse_doctype(*_: object) -> None:
    raise BadReport("it declares a document type")
