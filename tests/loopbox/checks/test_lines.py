"""Changed lines that no check ran."""

import pytest

from loopbox.checks.changed_files import changed_file
from loopbox.checks.spec import Check
from loopbox.images.ecosystems.python.judging.statements import statements
from tests.loopbox.checks.bench import slow_except

OLD = "def sign(x):\n    return 1\n"
NEW = '''\
"""Signs."""
from __future__ import annotations
import functools

@functools.cache
def sign(x):
    """Its sign."""
    # A comment.
    try:
        if x > 0:
            return 1
        elif x < 0:
            y = (
                -1
            )
            return y
    except TypeError:
        return None
    match x:
        case 0:
            return 0
        case _:
            pass

if __name__ == "__main__":
    assert (sign(1), sign(0), sign.__doc__, __doc__) == (1, 0, "Its sign.", "Signs.")
'''
TEST = "import calc\n\ndef test_sign():\n    assert calc.sign(1) == 1\n    assert calc.sign(0) in (0, 1)\n"
PROJECT = {"calc.py": OLD, "test_calc.py": TEST, "test_cli.sh": "python calc.py\n"}
USE = "import calc; calc.sign(1); calc.sign(0)"
IMPORTED, AS_MAIN, UNKNOWN = (7, [13, 22, 26]), (6, [13, 22]), (None, [])
WAYS = {
    "pytest": ("python -m pytest", IMPORTED),
    "script": ("python -c 'import os; exit(os.system(\"python calc.py\") > 0)'", AS_MAIN),
    "module": ("python -c 'import os; exit(os.system(\"python -m calc\") > 0)'", AS_MAIN),
    "never loaded": ("python -c pass", (17, [3])),
    "no python": ("true", UNKNOWN),
    "runpy": ("python -c 'import runpy; runpy.run_path(\"calc.py\")'", UNKNOWN),
    "pytest's own loader": ("python -m pytest calc.py test_calc.py", UNKNOWN),
    "switched off": (f"LOOPBOX_COUNT_TESTS=0 python -c '{USE}'", UNKNOWN),
    "rewritten": (f"sed -i 1i# calc.py; python -c '{USE}'", UNKNOWN),
    "own path": (f"PYTHONPATH=. python -c '{USE}'", IMPORTED),
    "thread": (f"python -c 'import threading; threading.Thread(target=exec, args=[\"{USE}\"]).start()'", IMPORTED),
    "abrupt end": (Check(id="c", cmd=f"python -c '{USE}; import os; os._exit(3)'", expect_rc=3), IMPORTED),
    "fresh copy": (f"mkdir /tmp/site; cp calc.py /tmp/site; cd /tmp/site; python -c '{USE}'", IMPORTED),
}


def unrun(judgement):
    assert judgement.verdict == "passed", judgement.feedback
    return judgement.lines_unrun, [note.line for note in judgement.notes if note.kind == "unrun"]


@pytest.mark.parametrize(("check", "expected"), slow_except(["pytest", "script", "runpy"], WAYS))
def test_unrun_lines_are_named_where_they_can_be_known(bench, check, expected):
    project = bench(PROJECT, check)
    assert project.before
    boxes = project.boxes
    assert unrun(project.after({"calc.py": NEW})) == expected
    assert project.boxes == boxes + 1


@pytest.mark.slow
def test_a_line_counts_as_run_whichever_check_ran_it(bench):
    checks = (f"python -c '{USE}'", 'python -c "import calc; calc.sign(-1); calc.sign(None)"')
    assert unrun(bench(PROJECT, *checks).after({"calc.py": NEW})) == (3, [22, 26])


@pytest.mark.slow
def test_tests_and_comments_are_no_lines_to_run(bench):
    files = {"calc.py": OLD + "    # Done.\n", "test_calc.py": TEST + "\ndef unused():\n    return 1\n"}
    assert unrun(bench(PROJECT, "python -m pytest").after(files)) == (0, [])


WATCHING = """\
import sys
import calc

def test_trace():
    assert sys.gettrace() is None
    lines = []
    def trace(frame, event, arg):
        if event == "line" and frame.f_code.co_name == "sign":
            lines.append(frame.f_lineno)
        return trace
    sys.settrace(trace)
    calc.sign(1)
    sys.settrace(None)
    assert lines in ([2], [9, 10, 11])
    assert not [name for name in [*dir(calc), *dir(sys.modules["builtins"])] if "loopbox" in name]
"""


@pytest.mark.slow
def test_a_test_with_its_own_trace_function_sees_what_it_always_did(bench):
    judgement = bench({"calc.py": OLD, "test_calc.py": WATCHING}, "python -m pytest").after({"calc.py": NEW})
    assert (unrun(judgement), judgement.tests_flaky) == ((11, [12, 26]), ())


@pytest.mark.slow
def test_a_test_that_trips_over_a_probe_does_not_fail_the_patch(bench):
    test = "import calc, marshal\n\ndef test_code():\n    marshal.dumps(calc.sign.__code__)\n"
    project = bench({"calc.py": OLD, "test_calc.py": test}, "python -m pytest")
    assert unrun(project.after({"calc.py": OLD.replace("1", "2")})) == UNKNOWN


def test_nothing_is_claimed_of_a_file_that_is_too_large_to_compare():
    old = b"#" * 2**21 + b"\n"
    assert changed_file("a.py", old, old + b"x = 1\n", bool).unreadable


def test_statements_are_what_can_run():
    source = b"if TYPE_CHECKING:\n    import a\nx: int\n@one\ndef f(\n    a,\n):\n    global x\n    return [\n1]\n"
    assert statements(source) == {1: range(1, 2), 5: range(4, 7), 9: range(9, 11)}
    assert statements(b"def (") is None
