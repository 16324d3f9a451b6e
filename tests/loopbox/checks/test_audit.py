"""`--audit`."""

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.checks.audit import MOST_HUNKS, Undoing, audit, undoings
from loopbox.checks.changed_files import ChangedFile
from loopbox.checks.results import CheckResult
from tests.support.cli import call, write_plan
from tests.support.repos import make_repo
from tests.support.runs import events, receipt_of

OLD = 'def one():\n    return 0\n\ndef two():\n    """Two."""\n    return 0\n\ndef three():\n    return 0\n'
NEW = 'def one():\n    return 1\n\ndef two():\n    """2."""\n    return 0\n\ndef three():\n    return 3\n'
PASSED = [CheckResult(id="c", passed=True, exit_code=0)]


def found(notes):
    return [(note.kind, note.path, note.line) for note in notes]


def test_the_final_patch_is_audited_once(tmp_path, image):
    repo = make_repo(tmp_path / "repo", {"calc.py": OLD})
    calls = [call("write_file", path="calc.py", content=NEW), call("done", summary="Fixed.")]
    check = "python -c 'import calc; assert calc.one()'"
    flags = ("--repo", repo, "--image", image, "--check", check, "--plan", write_plan(tmp_path / "plan.json", *calls))
    receipt = receipt_of("run", "Fix it", *flags, "--audit", status=0)
    notes = [(note["kind"], note["path"], note["line"]) for note in receipt["review"]]
    assert notes == [("unrun", "calc.py", 9), ("unneeded", "calc.py", 9)]
    assert (receipt["checks"]["lines_unrun"], len(events(receipt["dir"], "audited"))) == (1, 1)


@pytest.mark.slow
def test_an_accepted_failure_hides_no_hunk_and_a_program_stays_one(bench):
    test = "import calc, os\n\ndef test_old():\n    assert 0\n\ndef test_one():\n    assert os.system('./tool') == 0\n"
    files = {"calc.py": OLD, "test_calc.py": test, "tool": "#!/bin/sh\nx=1\necho\nexit 1\n"}
    project = bench(files, "python -m pytest", accept=("old-failures",))
    edits = {"tool": "#!/bin/sh\nx=2\necho\nexit 0\n", "extra.py": "x = 1\n", "test_calc.py": test + "x = 1\n"}
    notes = project.checker().audit(project.patch(edits), project.after(edits), Deadline())
    assert found(notes) == [("unneeded", "extra.py", 1), ("unneeded", "tool", 2)]


@pytest.mark.parametrize(
    ("path", "old", "new", "lines"),
    [
        ("a.py", OLD, NEW, [2, 9]),
        ("a.py", "x = 1\n", "x = 1  # One.\n", []),
        ("a.py", 'x = """\n# a\n"""\n', 'x = """\n# b\n"""\n', [2]),
        ("a.py", "x = 1\ny = 2\n", "x = 1\n", [1]),
        ("a.py", "x = 1\n", None, [None]),
        ("a.py", None, '"""Docs."""\n', []),
        ("README.md", "a\n", "b\n", []),
        ("a.c", "// a\nint a;\n", "// b\nint a;\n#include <b.h>\n", [3]),
        ("a.sh", "#!/bin/sh\nls\n# a\n", "#!/bin/bash\nls\n# b\n", [1]),
        ("a.bin", "\0a\nb\nc", "\0x\nb\ny", [1]),
    ],
)
def test_only_hunks_of_code_are_undone(path, old, new, lines):
    file = ChangedFile(path, *(text and text.encode() for text in (old, new)))
    assert [undoing.line for undoing in undoings([file])] == lines


def test_what_was_not_tried_is_said():
    todo = [Undoing("a.py", line, b"") for line in range(1, MOST_HUNKS + 3)]
    failed = [CheckResult(id="c", passed=False, exit_code=1)]
    assert found(audit(todo, PASSED, lambda undoing: failed, str)) == [("unaudited", "a.py", MOST_HUNKS + 1)]

    def run(undoing, cause="max_seconds"):
        if undoing.line > 1:
            raise Cancelled(cause)
        return PASSED

    assert found(audit(todo, PASSED, run, str)) == [("unneeded", "a.py", 1), ("unaudited", "a.py", 2)]
    with pytest.raises(Cancelled):
        audit(todo, PASSED, lambda undoing: run(undoing, "interrupted"), str)
