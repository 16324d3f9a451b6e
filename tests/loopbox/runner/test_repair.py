"""The search for repairs, with a set-up that only says what it lacks. Real ones are in `test_auto_runs.py`."""

import pytest

from loopbox.base.errors import SetupError
from loopbox.runner.repair import MOST_TRIES, Repairer
from tests.images.ecosystems.made_up import project_of

PROGRAMS = ["less", "jq", "zip", "curl", "wget", "rsync"]


@pytest.fixture
def settle(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPBOX_CACHE", str(tmp_path))

    def settle(needed, broken=(), checked=False):
        """Returns the packages of each try, and last those that it settled on."""
        tries = []

        def set_up(repairs):
            tries.append(names := [repair.name for repair in repairs])
            faults = [f"E: no package {name}" for name in names if name in broken]
            faults += [f"sh: 1: {name}: not found" for name in needed if name not in names]
            if faults:
                raise SetupError("Set-up failed.", output=faults[0])

        repairer = Repairer(project_of({}), set_up, lambda stage: None, print, "key", may_change_image=True)
        settled = repairer.settle(checked=checked)
        return [*tries, [repair.name for repair in settled.repairs]]

    return settle


def test_what_helped_is_remembered(settle):
    assert settle(["less", "jq"]) == [[], ["less"], ["less", "jq"], ["less", "jq"]]
    assert settle(["less", "jq"]) == settle(["less", "jq"], checked=True) == [["less", "jq"]] * 2


def test_a_remembered_repair_that_no_longer_installs_is_dropped(settle):
    settle(["less", "jq"])
    assert settle(["less"], broken=["jq"]) == [["less", "jq"], ["less"], ["less"]]


def test_the_tries_are_limited(settle):
    with pytest.raises(SetupError):
        settle(PROGRAMS[:MOST_TRIES])
    assert settle(PROGRAMS[: MOST_TRIES - 1])[-1] == PROGRAMS[: MOST_TRIES - 1]
