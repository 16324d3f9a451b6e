import shutil
from pathlib import Path

import pytest

from loopbox.checks.notes import HOLDS_SECRET
from loopbox.ops.handover import holds_on
from loopbox.record.store import RunFolder
from tests.loopbox.ops.stored import stored_run
from tests.loopbox.report.records import edit_trace
from tests.workspaces.trees import plant

FIXTURES = Path(__file__).parents[2] / "fixtures/format1"


def kinds(run, **options):
    return [hold.kind for hold in holds_on(run.ledger(), run.patch(), **options)]


@pytest.mark.parametrize(
    ("how", "alone", "in_batch"),
    [
        ({}, [], []),
        ({"verdict": "failed"}, ["failed"], ["failed"]),
        ({"stop": "max_turns"}, [], ["stopped_short"]),
        ({"review": (HOLDS_SECRET,)}, ["secret"], ["secret"]),
        ({"verdict": "unchecked", "checks": ()}, [], []),
        ({"verdict": "unchecked", "checks": (), "protect": ["b"]}, [], []),
        ({"verdict": None, "stop": "max_seconds"}, ["unchecked"], ["unchecked", "stopped_short"]),
        ({"verdict": None, "checks": (), "protect": ["a"]}, ["unchecked"], ["unchecked"]),
    ],
)
def test_which_patches_are_held_back(tmp_path, how, alone, in_batch):
    run = stored_run(plant(tmp_path, {"a": b"1\n"}), {"a": b"2\n"}, **how)
    assert (kinds(run), kinds(run, in_batch=True)) == (alone, in_batch)


def test_the_rule_reads_a_format_1_run(tmp_path):
    run = RunFolder(Path(shutil.copytree(FIXTURES / "run", tmp_path / "run")))
    assert kinds(run) == []
    for edited in (run.patch().replace(b"+fixed", b"+other"), b""):
        run.save_patch(edited)
        assert kinds(run) == ["edited"]
    note = {"path": "patch.diff", "why": "holds the value of a --secret"}
    edit_trace(run.path, "saved", lambda event: event.update(review=[note]))
    assert kinds(run) == ["edited", "secret"]
