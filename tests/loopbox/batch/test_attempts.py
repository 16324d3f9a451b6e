"""Which of a job's attempts is its result, and when another is made."""

import csv

import pytest

from loopbox import run_batch
from loopbox.batch.journal import Attempt
from loopbox.batch.rules import BatchRules
from loopbox.record.receipt import Checks, Receipt, RunUsage
from tests.loopbox.batch.fleet import PRICES, results, write_jobs
from tests.support.cli import loopbox
from tests.support.repos import make_repo
from tests.support.server import Server, use


def ended(proof="none", *, unrun=0, size=1, verdict="passed", stop="done", evidence="tests"):
    return Receipt(
        **dict.fromkeys(("dir", "model", "image", "patch")),
        id="",
        task="",
        stopped_because=stop,
        verdict=verdict,
        checks=Checks(proof=proof, lines_unrun=unrun, evidence=evidence),
        lines_added=size,
        usage=RunUsage(),
    )


FAILED = ended("fixed_test", verdict="failed", stop="stalled")


def last_of(*receipts):
    last = None
    for number, receipt in enumerate(receipts, 1):
        last = Attempt(job="j", inputs="", number=number, receipt=receipt, best=last and last.as_best())
        last = Attempt.model_validate_json(last.model_dump_json())
    return last


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (ended("fixed_test", unrun=9, size=9), ended("new_test")),
        (ended("new_test"), ended("new_name")),
        (ended("new_name"), ended("check")),
        (ended("check"), ended("none")),
        (ended(unrun=1, size=9), ended(unrun=2)),
        (ended(unrun=9, size=9), ended(unrun=None)),
        (ended(size=1), ended(size=2)),
        (ended(), ended("fixed_test", stop="max_turns")),
        (ended(stop="max_turns"), FAILED),
        (ended(), ended(None, verdict="unchecked", stop="model_error")),
    ],
)
def test_the_best_attempt_is_the_result_whenever_it_came(better, worse):
    assert last_of(better, worse, FAILED).chosen.receipt == last_of(FAILED, worse, better).chosen.receipt == better


def test_of_failures_the_last_counts_and_of_equal_passes_the_first():
    assert (last_of(FAILED, FAILED).chosen.number, last_of(ended(), ended()).chosen.number) == (2, 1)


@pytest.mark.parametrize(
    ("rules", "receipts", "state"),
    [
        ({}, [ended()], "kept"),
        ({"attempts": 3}, [ended()], "next"),
        ({"attempts": 3}, [ended(), FAILED], "next"),
        ({"attempts": 3}, [ended("new_name")], "kept"),
        ({"attempts": 3}, [ended(None)], "kept"),
        ({"attempts": 3}, [ended(evidence="exit_code")], "kept"),
        ({"attempts": 2, "retry_failed": True}, [ended(), FAILED], "kept"),
        ({"escalate": "strong"}, [ended()], "kept"),
        ({"escalate": "strong"}, [FAILED], "next"),
    ],
)
def test_only_attempts_that_were_asked_for_are_spent_on_proof(rules, receipts, state):
    assert BatchRules(**rules).state_after(last_of(*receipts)) == state


TEST = "import unittest, app\nclass T(unittest.TestCase):\n    def test_it(self): self.assertTrue(app.{})\n"
APP = {"app.py": "X, Y = 1, 0\n", "test_x.py": TEST.format("X")}


def test_a_pass_without_proof_outlives_a_later_failure(tmp_path):
    def writing(content):
        return (use("write_file", path="app.py", content=content) + use("done")).but(usage={"output": 1})

    job, out = {"id": "j", "task": "Set Y", "repo": make_repo(tmp_path / "app", APP)}, tmp_path / "out"
    with Server([writing("X, Y = 1, 1\n"), writing("X, Y = 0, 1\n")]) as server:
        options = {"model": "openai/m", "base_url": server.url, "prices": PRICES, "max_turns": 1, "attempts": 2}
        result = run_batch([job], out, check="python -m unittest", **options)
        assert run_batch([job], out, check="python -m unittest", retry_failed=True, **options) == result
    row = results(out)["j"]
    assert (result.exit_status, result.proofs) == (0, {"none": 1})
    assert (row["outcome"], row["attempts"], row["total_cost_usd"], row["usage"]["cost_usd"]) == ("passed", 2, 2, 1)
    assert ("+X, Y = 1, 1" in (out / row["patch_file"]).read_text(), row["dir"].endswith(row["id"])) == (True, True)
    assert [line["proof"] for line in csv.DictReader((out / "results.csv").read_text().splitlines())] == ["none"]


@pytest.mark.slow
def test_a_batch_takes_accept_and_require_proof(tmp_path):
    repo = make_repo(tmp_path / "app", APP | {"test_z.py": TEST.format("X == 2")})
    write = {"tool": "write_file", "args": {"path": "app.py", "content": "X, Y = 1, 1\n"}}
    proving = {"tool": "write_file", "args": {"path": "test_y.py", "content": TEST.format("Y")}}
    plans = {"bare": [write], "proven": [write, proving]}
    jobs = [{"id": name, "repo": repo, "plan": plan, "require_proof": True} for name, plan in plans.items()]
    flags = ("--task", "Set Y", "--check", "python -m unittest", "--accept", "old-failures", "--out", tmp_path / "out")
    done = loopbox("batch", write_jobs(tmp_path / "jobs.jsonl", *jobs), *flags)
    ends = {job: (row["verdict"], row["checks"]["proof"]) for job, row in results(tmp_path / "out").items()}
    assert (done.returncode, ends) == (1, {"bare": ("failed", "none"), "proven": ("passed", "new_test")})
