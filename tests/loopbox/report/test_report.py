import json
import os
from pathlib import Path

import pytest

from loopbox.report import batch
from loopbox.report.diff import file_diffs
from tests.loopbox.report.records import cli, edit_trace, ok, write_batch, write_run
from tests.support.cli import call, write_plan
from tests.support.repos import git, make_repo, write_files


def test_where_a_report_goes(tmp_path):
    run = write_run(tmp_path / "run").path
    assert ok("report", run) == f"{run / 'report.html'}\n"
    assert ok("report", run, "--out", tmp_path) == f"{tmp_path / 'report.html'}\n"
    assert ok("report", run, "--out", "-") == (run / "report.html").read_text()
    ok("report", run, "--markdown", "--out", tmp_path / "pr.md")
    assert (tmp_path / "pr.md").read_text() == ok("report", run, "--markdown")


def test_a_report_replaces_nothing_else(tmp_path):
    run, canary = write_run(tmp_path / "run"), write_files(tmp_path, {"canary": "kept"}) / "canary"
    (run.path / "report.html").symlink_to(canary)
    ok("report", run.path)
    assert canary.read_text() == "kept"
    for out, said in ((run.trace, "would replace"), (tmp_path / "no" / "r.html", "Cannot write")):
        done = cli("report", run.path, "--out", out)
        assert (done.returncode, said in done.stderr) == (2, True)
    assert run.ledger().stop


def test_a_patch_that_was_changed_afterwards_is_not_vouched_for(plain, copy_of):
    patch = copy_of(plain) / "patch.diff"
    patch.write_text(patch.read_text().replace("+fixed", "+smuggled"))
    for flags in (("--markdown",), ("--out", "-")):
        text = ok("report", patch.parent, *flags)
        assert "The patch file is not the one that this run saved" in text
        assert "smuggled" not in text
        assert "passes" not in text


@pytest.mark.parametrize("command", ["report", "export", "show", "replay"])
def test_what_is_no_run_is_refused(tmp_path, command):
    damaged, odd = write_run(tmp_path / "damaged"), write_run(tmp_path / "odd").path
    damaged.trace.write_text(damaged.trace.read_text().replace('{"type":"connected"', "{"))
    edit_trace(odd, "opened", lambda event: event.update(type="later"))
    for name in ("last", "nothing", tmp_path, "x" * 5000, damaged.path):
        done = cli(command, name)
        assert (done.returncode, "error: " in done.stderr) == (2, True)
    assert cli(command, odd, *(["--turn", 1] if command == "show" else [])).returncode == 2


def test_size_is_linear_in_turns(tmp_path):
    runs = [write_run(tmp_path / str(turns), turns=turns, text="word " * 200) for turns in (100, 1000)]
    small, large = (ok("report", run.path, "--out", "-") for run in runs)
    assert len(large) < 10 * len(small)
    assert large.count("result of turn 1:") == 1


def test_the_diff_names_every_kind_of_change(tmp_path):
    repo = make_repo(tmp_path, {"a/old": "same\n" * 9, "gone": "x\n", "run": "", "é x": "one\r\n-- two", "z": b"\0"})
    write_files(repo, {"é x": "one\r\n++ two", "z": b"\0\1", "long": "y" * 5000 + "\n", "many": "n\n" * 3000})
    (repo / "a/old").rename(repo / "a/new")
    (repo / "gone").unlink()
    (repo / "run").chmod(0o755)
    (repo / "link").symlink_to("run")
    git(repo, "add", "-A")
    files = {f.path: f for f in file_diffs(git(repo, "diff", "--cached", "--binary", "-M").encode(), 10_000)}
    assert {path: (file.notes, file.added, file.removed) for path, file in files.items()} == {
        "a/new": (("renamed from a/old",), 0, 0),
        "gone": (("deleted",), 0, 1),
        "link": (("new", "link"), 1, 0),
        "long": (("new",), 1, 0),
        "many": (("new",), 3000, 0),
        "run": (("now executable",), 0, 0),
        "z": (("binary",), 0, 0),
        "é x": ((), 1, 1),
    }
    assert files["é x"].lines[1] == ("same", 1, 1, "one\r", "", "")
    assert files["long"].lines[1].text.endswith("[... 4,001 more bytes]")
    assert len(files["many"].lines) + files["many"].unshown == 3001


def test_a_real_batch_ends_with_its_report(tmp_path, image):
    source = write_files(tmp_path / "source", {"f": ""})
    plan = write_plan(tmp_path / "plan.json", call("write_file", path="f", content="by the batch\n"))
    jobs = write_files(tmp_path, {"jobs.jsonl": json.dumps({"id": "../x", "repo": str(source), "task": "t"})})
    ok("batch", jobs / "jobs.jsonl", "--plan", plan, "--out", tmp_path / "out")
    assert "by the batch" in (tmp_path / "out" / "report.html").read_text()
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert "by the batch" in Path(ok("report", moved).strip()).read_text()
    assert json.loads(ok("stats", moved, "--json"))["unchecked"] == 1


def test_a_batch_reads_while_unfinished_or_damaged(tmp_path):
    folder = write_batch(tmp_path, {"a": {"passed": False}, "b": {}, "c": {}}, stopped="The key is wrong.")
    a, b, c = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    (folder / "runs" / b["id"] / "trace.jsonl").write_text("junk\n")
    rows = [a, b, {**a, "id": "../runs/" + c["id"], "verdict": "unchecked", "refusal": "It does not clone."}]
    (folder / "results.jsonl").write_text("".join(json.dumps(row) + "\r\n" for row in rows) + json.dumps(c)[:50])
    page = ok("report", folder, "--out", "-")
    for said in ("1 of 2 jobs passed", "1 more job had not", "The key is wrong.", "not clone", "never got started"):
        assert said in page
    assert c["id"] not in page

    (folder / "results.jsonl").write_text('{"job": "a"}\n')
    assert "damaged at line 1" in cli("report", folder).stderr
    (folder / "results.jsonl").unlink()
    assert "0 of 0 jobs passed" in ok("report", folder, "--out", "-")


def test_a_very_large_batch_counts_all_and_lists_failures_first(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "MOST_ROWS", 3)
    monkeypatch.setattr(batch, "MOST_OPENED", 1)
    folder = write_batch(tmp_path, {f"job-{n}": {"passed": n < 4} for n in range(6)})
    page = batch.write_batch_report(folder).read_text()
    assert [n for n in range(6) if f"job-{n}" in page] == [0, 4, 5]
    assert "4 of 6 jobs passed" in page
    assert "The table lists 3 jobs" in page

    (linked,) = folder.glob("runs/*/report.html")
    linked.write_text("stale")
    os.utime(linked, (0, 0))
    batch.write_batch_report(folder)
    assert "Run sheet" in linked.read_text()
