"""Any runner that writes JUnit XML where the check's `junit` says. No entity in a report is expanded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.parsers import expat

from loopbox.checks.results import ANY_MODULE, MOST_CASES, Outcome
from loopbox.checks.spec import Check

from .base import Asked, Case, Report, TestRunner, TooManyCases, Watch, numbered

_DEEPEST = 100
# Runners copy colour codes into their reports, though XML forbids them.
_FORBIDDEN = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(27|x1[bB]);")
_PARAMETERS = re.compile(r"^\[\d+\].*|(?<=\S)\[.*\]$|(?<=\S)\(.*\)$", re.DOTALL)
_DURATION = re.compile(r"\b\d+([.,]\d+)?(e-\d+)? ?([nµum]?s|(milli)?sec(ond)?s?)\b")
# Runners report a module that does not load as one failed test, which is gone once the module is mended.
_NOT_LOADED = re.compile(
    r"^[^ ]+\.([cm]?[jt]sx?|py|rb|php)$|\[(build|setup) failed\]|^(TestMain|initializationError)$"
    r'|Test suite failed to run|"(before|after) (all|each)" hook|^(setUp|tearDown)(Class|Module)\b'
)


def _watch(check: Check, asked: Asked) -> Watch | None:
    """The shell has no `**`, and cannot tell beforehand whether the path will be a file or a folder."""
    if not check.junit:
        return None
    pattern = check.junit.rstrip("/").replace("[", "[[]")
    if "**/" in pattern:
        return Watch(reports=[pattern.replace("**/", "*/" * depth, 1) for depth in range(8)])
    return Watch(reports=[pattern, *(f"{pattern}/{'*/' * depth}*.xml" for depth in range(3))])


def read(check: Check, reports: Sequence[bytes]) -> Report:
    report, entries = Report(), list[_Entry]()
    if not reports:
        report.problem = "it wrote no JUnit report" + ("" if check.hidden else f" at {check.junit}")
    for data in reports:
        try:
            entries += _parse(data, MOST_CASES - len(entries))
            report.started = True
        except _Unusable as error:
            report.problem = f"its JUnit report is not usable: {error}"
    # Cases of one name are numbered by their outcome, since their own order may vary.
    report.cases += numbered(map(_case, sorted(entries, key=lambda entry: entry.outcome != "passed")))
    return report


def _case(entry: "_Entry") -> Case:
    if entry.did_not_load:
        return Case(ANY_MODULE + entry.name, ANY_MODULE + entry.name, "not_loaded", written_by=entry.suite)
    name = _DURATION.sub("…", entry.name[:500])
    function = (f"{entry.group}::" if entry.group else "") + _PARAMETERS.sub("", name)
    parameters = "".join(found[0] for found in _PARAMETERS.finditer(name))
    return Case(function + parameters, function, entry.outcome, written_by=entry.suite)


RUNNER = TestRunner(name="junit", watch=_watch, read=read)


class _Unusable(Exception):
    """The message says what is wrong with it."""


@dataclass
class _Entry:
    suite: str
    group: str
    """Its class, or else its suite."""
    name: str
    outcome: Outcome = "passed"
    message: str = ""

    @property
    def did_not_load(self) -> bool:
        return self.outcome == "failed" and bool(
            self.message == "collection failure" or "_FailedTest" in self.group or _NOT_LOADED.search(self.name[:500])
        )


def _parse(data: bytes, most: int) -> list[_Entry]:
    reader, parser = _Reader(most), expat.ParserCreate()
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.StartDoctypeDeclHandler = _refuse_doctype
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    try:
        parser.Parse(data if wide else _FORBIDDEN.sub(b"", data).lstrip(), True)
    except expat.ExpatError as error:
        raise _Unusable(str(error)) from None
    except (ValueError, LookupError):  # its message quotes the report, which a hidden check's must not
        raise _Unusable("its encoding is not supported") from None
    return reader.cases


class _Reader:
    def __init__(self, most: int) -> None:
        self._most = most
        self.cases: list[_Entry] = []
        self._open_tags: list[str] = []
        self._suites = [""]

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open_tags) > _DEEPEST:
            raise _Unusable("it is nested too deeply")
        if tag == "testsuite":
            self._suites.append(attributes.get("name", ""))
        elif tag == "testcase":
            suite = self._suites[-1]
            case = _Entry(suite, attributes.get("classname", suite), attributes.get("name", ""))
            if attributes.get("status") in ("notrun", "disabled", "skipped"):
                case.outcome = "skipped"
            self.cases.append(case)
            if len(self.cases) > self._most:
                raise TooManyCases
        elif self._open_tags[-1:] == ["testcase"] and tag in ("failure", "error", "skipped"):
            _note_outcome(self.cases[-1], tag, attributes)
        self._open_tags.append(tag)

    def end(self, tag: str) -> None:
        if self._open_tags.pop() == "testsuite":
            self._suites.pop()


def _note_outcome(case: _Entry, tag: str, attributes: dict[str, str]) -> None:
    """Node reports a failing `todo` test as both skipped and failed, and does not count it as a failure."""
    if case.message == "todo":
        return
    case.message = "todo" if attributes.get("type") == "todo" else attributes.get("message", "")
    failed = case.message != "todo" and (tag != "skipped" or case.outcome == "failed")
    case.outcome = "failed" if failed else "skipped"


def _refuse_doctype(*_: object) -> None:
    raise _Unusable("it declares a document type")
