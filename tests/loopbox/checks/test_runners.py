"""A test runner is one file."""

import sys

import pytest

from loopbox.checks import runners

TALLY = """
from .base import FOLDER, Case, Report, TestRunner, Watch


def read(check, reports):
    rows = [line.split() for data in reports for line in data.decode().splitlines()]
    return Report(started=bool(reports), cases=[Case(name, name, outcome) for outcome, name in rows])


WATCH = Watch({"start/tally.sh": f"export TALLY_LOG={FOLDER}/reports/tally-1"})
RUNNER = TestRunner(name="tally", watch=lambda check, asked: WATCH, read=read)
"""
CHECK = 'eval $(cat code.sh); if [ "$x" = 2 ]; then echo passed two; else echo failed two; fi >>$TALLY_LOG'


@pytest.fixture
def made_up_runner(tmp_path, monkeypatch):
    (tmp_path / "tally.py").write_text(TALLY)
    monkeypatch.setattr(runners, "__path__", [*runners.__path__, str(tmp_path)])
    runners.all_runners.cache_clear()
    yield
    runners.all_runners.cache_clear()
    del sys.modules[f"{runners.__name__}.tally"]


def test_one_new_file_brings_a_runner_under_the_rules(made_up_runner, bench):
    bench = bench({"code.sh": "x=1"}, CHECK)
    assert (bench.before.verdict, bench.before.tests_failing) == ("failed", ("two",))
    assert bench.after({"code.sh": "x=2"}).tests_fixed == ("two",)
    assert bench.after({"code.sh": "exit 0"}).results[0].causes == ("gone", "results_lost")
