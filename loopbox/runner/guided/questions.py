"""What a small model is asked about one suspect, and the edit that its reply stands for. Pure.

On a CPU each word of a question costs a thirtieth of a second and each of a reply an eighth, so both are short.
"""

import re
import textwrap
from dataclasses import dataclass

from loopbox.base.text import cut
from loopbox.checks.results import Trace

from .definitions import Definition, definitions
from .suspects import Sources, Suspect

SYSTEM = "You fix bugs. Reply with code only."
_FENCED = re.compile(r"(?ms)^[ \t]*```[^\n]*\n(.*?)(?:^[ \t]*```|\Z)")
_IMPORT = re.compile(r"import (?:[\w.]+(?:$|,| as )|.*[;'\"]$)|from (?!__future__)[\w.]+ import |use \w+::|#include ")
_LANGUAGES = {"py": "python", "js": "javascript", "ts": "typescript", "rs": "rust", "rb": "ruby"}
_LONGEST_TEST = _LONGEST_UNSEEN = 8
"""Lines."""
_NOT_GUESSED = ("self", "this", "cls", "raise", "throw", "except", "catch")
"""A function that is written unseen would lose its object's fields, and how it deals with errors."""
_BRIEFLY = "No comments, no tests, no explanation."


@dataclass(frozen=True)
class Edit:
    path: str
    old: str
    new: str


def questions(suspect: Suspect, task: str, sources: Sources) -> list[str]:
    """Two: to mend it, and another. A weak model tends to copy a bug, so a short function is asked for unseen."""
    definition, ending = suspect.definition, suspect.path.rpartition(".")[2]

    def fenced(*pieces: str) -> str:
        return "\n".join([f"```{_LANGUAGES.get(ending, ending)}", *(piece.rstrip("\n") for piece in pieces), "```"])

    names = set(re.findall(r"\w+", definition.code)) - {definition.name}
    constants = [one for one in sources.definitions(suspect.path) if not one.is_function and one.name in names]
    shown = [one.text for one in constants if len(one.text) < 100][:3]
    failures = {_assertion(trace, sources): _error(trace) for trace in suspect.failures[:2]}
    passing = [_body(test) for test in suspect.passing[:2]]
    told = [
        f"{task}\n",
        *(f"This test fails:\n{fenced(code) if code else ''}\n{why}\n" for code, why in failures.items()),
    ]
    told += [f"Wrong code:\n{fenced(*shown, definition.code)}", definition.purpose]
    mend = [*told, f"Rewrite `{definition.name}` so that the test passes. {_BRIEFLY}"]
    head = definition.head
    if (
        0 < definition.code.count("\n") - head.count("\n") <= _LONGEST_UNSEEN
        and all(failures)
        and names.isdisjoint(_NOT_GUESSED)
    ):
        tests = f"It must pass this test:\n{fenced(*failures, *passing)}"
        other = [f"Write this function:\n{fenced(head)}", definition.purpose, tests, _BRIEFLY]
    else:
        other = [*told, f"This must still pass:\n{fenced(*passing)}", mend[-1]] if passing else mend
    return ["\n".join(mend), "\n".join(other)]


def edit_from(reply: str, suspect: Suspect, source: str, *, whole: bool) -> Edit | None:
    """None if the reply does not hold the definition. `whole` is false for a reply that was cut off."""
    old, found = suspect.definition, []
    for block in _FENCED.findall(reply) or [reply.strip("`")]:
        for new in definitions(block):
            ends = whole or "".join(block.split("\n")[new.last :]).strip() or f"{block}```" in reply
            if (new.name, new.is_function) == (old.name, old.is_function) and ends:
                found.append((new, block))
    if not found:
        return None
    # A reply may quote the bug before it mends it, or have a property's getter beside its setter.
    new, block = min(found, key=lambda pair: (pair[0].code == old.code, pair[0].head != old.head))
    return _edit(suspect.path, source, _spliced(source, old, new, block))


def _assertion(trace: Trace, sources: Sources) -> str:
    """A short test up to the line that failed, or else that line, with the values of its parameters written in."""
    place = next((place for place in trace.stack if not sources.may_change(place[0])), None)
    if not place:
        return ""
    code, test = sources.statement(place), sources.at(place)
    if test and test.first < place[1] <= test.first + _LONGEST_TEST:
        code = "\n".join([*test.text.split("\n")[1 : place[1] - test.first], code])
    for name, value in trace.values.items():
        if not re.search(rf"\b{re.escape(name)}\b[\w, ]*(=[^=]| in\b)", code):
            code = re.sub(rf"""(?<![\w.'"]){re.escape(name)}(?![\w'"])""", value.replace("\\", r"\\"), code)
    return cut(textwrap.dedent(code), 800)


def _body(test: Definition) -> str:
    return textwrap.dedent(test.code.partition("\n")[2])


def _error(trace: Trace) -> str:
    """A weak model takes `assert 1 == 2` for code, so it is told what came back instead where that is known."""
    if came := re.search(r"\n \+  where (.*?) = (?:<function (\S+) at \w+>|([\w.]+))(\(.*)", trace.error):
        return cut(f"{came[2] or came[3]}{came[4]} returned {came[1]}", 400)
    return cut(trace.error.partition("\n")[0] if trace.calls else trace.error, 400)


def _spliced(source: str, old: Definition, new: Definition, block: str) -> list[str]:
    """The file's lines with the new code, and with the imports that the reply gives for it."""
    lines = source.split("\n")
    lines[old.first - 1 : old.last] = old.with_code(new.code).removesuffix("\n").split("\n")
    had = "".join(re.findall(r"(?m)^(?:import|from|use|#include) (?:[^(\n]*\([^)]*\)|.*)\n", source))
    used = set(re.findall(r"\w+", new.code)) - set(re.findall(r"\w+", f"{had} {old.code} as from import"))
    if needed := [line for line in block.split("\n") if _IMPORT.match(line) and used & set(re.findall(r"\w+", line))]:
        first = next((n for n, line in enumerate(lines[: old.first]) if _IMPORT.match(line)), None)
        top = next((n for n, line in enumerate(lines) if re.match(r"@|class ", line) or definitions(line)), 0)
        at, gap = (top, ["", ""]) if first is None else (first, [])
        lines[at:at] = [*needed, *gap]
    return lines


def _edit(path: str, source: str, new: list[str]) -> Edit:
    """The lines that differ, with as many around them as make them unique."""
    old = source.split("\n")
    most = min(len(old), len(new))
    head = next((n for n in range(most) if old[n] != new[n]), most)
    tail = next((n for n in range(most - head) if old[-1 - n] != new[-1 - n]), most - head)
    while (head or tail) and not _stands_once("\n".join(old[head : len(old) - tail]), source, len(new) - head - tail):
        head, tail = max(0, head - 1), max(0, tail - (not head))
    return Edit(path, *("\n".join(lines[head : len(lines) - tail]) for lines in (old, new)))


def _stands_once(piece: str, source: str, replacing: int) -> bool:
    return bool(piece.strip() and replacing) and source.find(piece) == source.rfind(piece)
