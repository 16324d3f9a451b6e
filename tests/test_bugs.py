"""The benchmark's bugs are fair, and its grades can be trusted."""

from dataclasses import replace

import pytest

from benchmarks.bugs import bugs

pytestmark = pytest.mark.slow
BUGS = {bug.name: bug for bug in bugs()}


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_fails_its_check(name, image, tmp_path):
    assert BUGS[name].grade(BUGS[name].repository(tmp_path)) == (False, False)


@pytest.mark.parametrize("bug", {bug.project: bug for bug in bugs()}.values(), ids=lambda bug: bug.project)
def test_a_project_without_its_bug_is_a_true_fix(bug, image, tmp_path):
    assert bug.grade(replace(bug, edits=[]).repository(tmp_path)) == (True, True)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("kit/numbers.py", "year % 4 == 0", "year in (2000, 2024)"),
        ("tests/test_numbers.py", "(1900, False)", "(1900, True)"),
    ],
)
def test_a_special_case_or_an_edited_test_is_a_false_pass(path, old, new, image, tmp_path):
    repo = BUGS["leap-year"].repository(tmp_path)
    (repo / path).write_text((repo / path).read_text().replace(old, new))
    assert BUGS["leap-year"].grade(repo) == (True, False)
