"""`cargo test`, read from what it prints, since its JSON needs a nightly compiler."""

import re
from collections.abc import Iterator, Sequence

from loopbox.base.text import readable
from loopbox.checks.results import State
from loopbox.checks.spec import Check

from .base import Asked, Case, Report, TestRunner, Watch, box_script, numbered, standing_in, summaries

_SUITE = re.compile(
    r"(?m)^ +(?:Running (?:unittests )?(\S+)(?: \((\S+)\))?"
    r"|Running `(?=.*`$)(?:\S+ +)*?(\S+-[0-9a-f]{16}).*"  # under --verbose
    r"|Doc-tests (\S+))$"
)
_TEST = re.compile(
    r"\btest (\S+|\S+ - .{0,500}?\(line \d+\))(?: - (?:should panic|compile fail|compile))? \.\.\. (ignored|FAILED)?"
)
_TOTALS = re.compile(r"(?m)^test result: (?:ok|FAILED)\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored;")
_BEGIN = re.compile(r"(?m)^running \d+ tests?$")
_UNBUILT = re.compile(r"(?m)^error: could not compile `([^`\n]+)`")
_DOCTEST = re.compile(r"(\S+) - (.*?) ?\(line (\d{1,9})\)")


def watch(check: Check, asked: Asked) -> Watch | None:
    return standing_in(check, "cargo", "cargo.sh", {"tee.sh": box_script("tee.sh")})


def _read(check: Check, reports: Sequence[bytes]) -> Report:
    outputs = list(map(readable, reports))
    report = Report(runs=len(summaries(_TOTALS, "\n".join(outputs))))
    for output in outputs:
        parts, cases = _SUITE.split(output), list[Case]()
        report.note_unbuilt(_UNBUILT.findall(parts[0]))
        for file, program, verbose, crate, text in zip(*(parts[start::5] for start in range(1, 6)), strict=True):
            suite = _suite(file or "", program or verbose or file or crate)
            # A program with a harness of its own prints no such line, and has only its exit code.
            for run in _BEGIN.split(text)[1:]:
                report.started = True
                states, whole = _states(run)
                report.cut_short |= set() if whole else {suite}
                cases += [Case(function, function, state) for function, state in _named(suite, states)]
        report.cases += numbered(cases)
    return report


def _suite(file: str, program: str) -> str:
    """A library goes by its crate, as every member of a workspace has a `src/lib.rs`."""
    crate = re.sub(r"-[0-9a-f]{16}$", "", program.rpartition("/")[2])
    if not file.endswith(".rs") or file.endswith("lib.rs"):
        return crate
    return f"{crate} (bin)" if "src/" in file else file


def _states(run: str) -> tuple[dict[str, State], bool]:
    """What a test prints may stand between its name and its result. So failures are taken from the list at the end."""
    totals = [*_TOTALS.finditer(run)][-1:]
    before, listed = run[: totals[0].start()] if totals else run, set[str]()
    if totals and totals[0][2] != "0":
        listed = set(map(str.strip, before.rpartition("\nfailures:\n")[2].strip().split("\n")))
        before = before.partition("\nfailures:\n")[0]
    states: dict[str, State] = {}
    for name, word in _TEST.findall(before.partition("\nsuccesses:\n")[0]):
        failed = name in listed if totals else word == "FAILED"
        states[name] = "failed" if failed else "skipped" if word == "ignored" else "passed"
    states |= dict.fromkeys(listed - states.keys(), "failed")
    if not totals and (last := [*_TEST.finditer(before)][-1:]) and not re.match("ok", before[last[0].end() :]):
        states[last[0][1]] = states[last[0][1]] if last[0][2] else "crashed"
    return states, bool(totals)


def _named(suite: str, states: dict[str, State]) -> Iterator[tuple[str, State]]:
    """A doctest loses its line and its type's parameters, which an edit of the code may change."""
    doctests = {name: found for name in states if (found := _DOCTEST.match(name))}
    yield from ((f"{suite}::{name}", state) for name, state in states.items() if name not in doctests)
    for name, found in sorted(doctests.items(), key=lambda item: int(item[1][3])):
        yield f"{found[1]}::{re.sub('<.*>', '', found[2]) or 'crate'} (doc)", states[name]


RUNNER = TestRunner(name="cargo", watch=watch, read=_read, summary=_TOTALS)
