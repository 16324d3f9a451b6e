"""A short pass of the fuzzing that `make soak` does at length."""

import pytest

from benchmarks.soak_fuzz import findings

CASES = {"frames": 60, "config": 300, "checks": 300, "batch": 300, "patches": 80}
CASES |= dict.fromkeys(("projects", "sources", "reports", "requests", "replies", "forges"), 30)


@pytest.mark.parametrize(("name", "cases"), CASES.items())
def test_any_input_is_read_or_refused(name, cases, tmp_path):
    assert findings(name, tmp_path, cases) == {}


def test_every_reader_takes_a_damaged_run_folder(image, tmp_path):
    assert findings("traces", tmp_path, 12) == {}
