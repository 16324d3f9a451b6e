import json
import shutil

import pytest

from loopbox.report.stats import sign_test
from tests.loopbox.report.records import HOSTILE, cli, ok, write_batch, write_run


def test_runs_are_summed_up_by_model(home, verified):
    runs = home / "runs"
    write_run(runs / "a", model="big", turns=2, cost=0.5)
    write_run(runs / "b", model="big", turns=4, cost=0.5, passed=False, text="unit", error="no such file")
    write_run(runs / "c", model=HOSTILE, turns=9, cost=None)
    (write_run(runs / "killed").path / "receipt.json").unlink()
    write_run(runs / "damaged").trace.write_text('junk\n{"type": "undone", "at": 1}\n')
    shutil.copytree(verified, runs / "verified")

    done = cli("stats", "--json")
    stats = json.loads(done.stdout)
    big, other = stats["models"]
    assert str(runs / "damaged") in done.stderr
    assert (stats["runs"], stats["passed"], stats["cost_usd"]) == (3, 2, None)
    assert (big["pass_rate"], big["median_turns"], big["cost_usd"], big["cost_per_pass_usd"]) == (0.5, 3, 3, 3)
    assert (other["model"], other["cost_usd"]) == (HOSTILE, None)
    assert stats["exits"] == {"done": 2, "stalled": 1}
    assert stats["tool_errors"] == [{"tool": "read_file", "error": "PATH: no such file", "count": 4}]
    assert stats["failing_checks"] == [{"check": "unit", "count": 1}]

    lines = [" ".join(line.split()) for line in ok("stats").splitlines()]
    assert lines[1].startswith("big 2 1 (50%) 1 3 ")
    assert lines[1].endswith(" $3.00 $3.00")
    assert "4 read_file PATH: no such file" in lines


def test_two_batches_are_compared_job_by_job(tmp_path):
    good, bad = {}, {"passed": False}
    old = write_batch(tmp_path / "old", {"kept": good, "won": bad, "\x1b[2J": bad, "lost": good, "dropped": bad})
    new = write_batch(tmp_path / "new", {"lost": bad, "won": good, "\x1b[2J": good, "kept": good, "added": good})
    compared = json.loads(ok("stats", old, new, "--json"))["comparison"]
    assert [compared[key] for key in ("gained", "lost", "both_passed", "neither_passed")] == [2, 1, 1, 0]
    assert (compared["only_in_first"], compared["only_in_second"]) == (["dropped"], ["added"])
    text = ok("stats", old, new)
    assert [line.split()[:2] for line in text.splitlines()[-3:]] == [
        ["won", "failed"],
        [r"\x1b[2J", "failed"],
        ["lost", "passed"],
    ]
    assert json.loads(ok("stats", old, old, "--json"))["runs"] == 5


@pytest.mark.parametrize(("gained", "lost", "p"), [(0, 0, 1), (5, 0, 2 / 32), (1, 9, 22 / 1024), (9000, 9000, 1)])
def test_the_sign_test(gained, lost, p):
    assert sign_test(gained, lost) == pytest.approx(p, rel=1e-5)


def test_nothing_to_sum_up(tmp_path):
    assert (ok("stats"), json.loads(ok("stats", "--json"))["runs"]) == ("", 0)
    assert cli("stats", tmp_path / "absent").returncode == 2
