import json
import os
from pathlib import Path

import pytest

from loopbox.base.secrets import Masker
from loopbox.checks.notes import HOLDS_SECRET, Review
from loopbox.record.store import RunFolder
from loopbox.report import batch
from loopbox.report.diff import file_diffs
from loopbox.report.findings import findings, standing
from loopbox.report.history import read_history
from tests.loopbox.report.records import PATCH, cli, edit_trace, ok, write_batch, write_run
from tests.support.cli import call, loopbox, write_plan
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
    for flags in ((), ("--out", run.path)):
        (run.path / "report.html").unlink(missing_ok=True)
        (run.path / "report.html").symlink_to(canary)
        ok("report", run.path, *flags)
    assert canary.read_text() == "kept"
    for out in (run.trace, tmp_path / "no" / "r.html"):
        done = cli("report", run.path, "--out", out)
        assert (done.returncode, str(out) in done.stderr) == (2, True)
    assert run.ledger().stop


def test_a_patch_that_was_changed_afterwards_is_not_vouched_for(plain, copy_of):
    patch = copy_of(plain) / "patch.diff"
    patch.write_text(patch.read_text().replace("+fixed", "+smuggled"))
    assert standing(read_history(RunFolder(patch.parent))) == ("altered", "bad")
    for flags in (("--markdown",), ("--out", "-")):
        text = ok("report", patch.parent, *flags)
        assert "smuggled" not in text
        assert "passes" not in text


def test_no_report_shows_a_secret_that_the_patch_holds(tmp_path, broken, image):
    secret = "canary-5f2c9a"
    leak = 'echo "key=$TOK" > conf; printf "%0995d$TOK\\n" 0 > long; touch "$TOK.txt"; chmod +x "$TOK.txt"'
    plan = write_plan(tmp_path / "plan.json", call("run_command", cmd=leak), call("done"))
    jobs = write_files(tmp_path, {"jobs.txt": str(broken)}) / "jobs.txt"
    flags = ("--task", "Leak", "--plan", plan, "--secret", "TOK", "--out", tmp_path / "out")
    loopbox("batch", jobs, *flags, env={"TOK": secret})
    (run,) = (tmp_path / "out" / "runs").iterdir()
    assert secret in (run / "patch.diff").read_text()
    pages = [page.read_text() for page in (tmp_path / "out" / "report.html", run / "report.html")]
    assert all("key=***" in page for page in pages)
    commands = [("report", "--markdown"), ("show",), ("show", "--json"), ("export",)]
    shown = [*pages, *(ok(name, run, *more) for name, *more in commands), ok("report", run.parent.parent, "--markdown")]
    assert not [text for text in shown if secret[:4] in text]


def test_a_short_secret_is_masked_without_breaking_the_diff(tmp_path):
    diff = PATCH.replace(b"new line", b"pin 1")
    run = write_run(tmp_path / "run", diff=diff, review=(HOLDS_SECRET,), secret_spans=Masker(["1"]).spans(diff))
    (file,) = read_history(run).diffs(100)
    assert file.lines[-1] == ("add", None, 1, "pin ***", "", "")


def test_a_patch_is_not_shown_if_the_trace_does_not_say_where_its_secret_is(tmp_path):
    run = write_run(tmp_path / "run", review=(HOLDS_SECRET,))
    (file,) = read_history(run).diffs(100)
    assert (file.path, file.added, file.lines) == ("f", 1, ())
    assert "new line" not in ok("report", run.path, "--out", "-")


def test_the_gravest_notes_come_first_and_the_rest_are_counted(tmp_path):
    tests = [Review(path=f"test_{n}.py", why=f"reason {n}", kind="test") for n in range(30)]
    grave = [Review(path="run.sh", why="runs", kind="executable"), Review(path="out", why="leaves", kind="link")]
    run = write_run(tmp_path / "run", review=(*tests, *grave))
    named = [finding for finding in findings(read_history(run)) if finding.names]
    assert [finding.names for finding in named[:3]] == [("out",), ("run.sh",), ("test_0.py",)]
    assert sum(len(finding.names) + finding.more for finding in named) == 32
    shown = ok("show", run.path)
    assert shown.index("out: leaves") < shown.index("run.sh") < shown.index("test_0.py")


def test_a_run_that_stopped_short_is_never_counted_as_passed(tmp_path):
    folder = write_batch(tmp_path / "new", {"whole": {}, "short": {"stop": "max_turns"}})
    rows = batch.overview(folder).rows
    assert [(row.job, row.outcome) for row in rows] == [("short", "unfinished"), ("whole", "passed")]
    assert standing(read_history(rows[0].run)) == ("unfinished", "warn")
    assert all("1 of 2 jobs" in ok("report", folder, *flags) for flags in (("--markdown",), ("--out", "-")))
    stats = json.loads(ok("stats", write_batch(tmp_path / "old", {"short": {}}), folder, "--json"))
    assert (stats["passed"], stats["unfinished"], stats["comparison"]["lost"]) == (2, 1, 1)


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
    assert files["long"].lines[1].text.endswith("[... 4,000 more bytes]")
    assert len(files["many"].lines) + files["many"].unshown == 3001


def test_a_batch_that_was_moved_has_its_report(tmp_path):
    moved = write_batch(tmp_path / "out", {"../x": {"text": "by the batch"}}).rename(tmp_path / "moved")
    assert "by the batch" in Path(ok("report", moved).strip()).read_text()
    assert json.loads(ok("stats", moved, "--json"))["passed"] == 1


def test_a_batch_reads_while_unfinished_or_damaged(tmp_path):
    folder = write_batch(tmp_path, {"a": {"passed": False}, "b": {}, "c": {}}, stopped="The key is wrong.")
    a, b, c = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    (folder / "runs" / b["id"] / "trace.jsonl").write_text("junk\n")
    rows = [a, b, {**a, "id": "../runs/" + c["id"], "verdict": "unchecked", "refusal": "It does not clone."}]
    (folder / "results.jsonl").write_text("".join(json.dumps(row) + "\r\n" for row in rows) + json.dumps(c)[:50])
    page = ok("report", folder, "--out", "-")
    seen = batch.overview(folder)
    assert (seen.totals.outcomes, seen.not_run) == ({"passed": 1, "unchecked": 1}, 1)
    assert all(said in page for said in ("The key is wrong.", "It does not clone.", str(folder / "runs" / b["id"])))
    assert c["id"] not in page

    (folder / "results.jsonl").write_text('{"job": "a"}\n')
    assert cli("report", folder).returncode == 2
    (folder / "results.jsonl").unlink()
    assert "0 of 0 jobs passed" in ok("report", folder, "--out", "-")


def test_a_very_large_batch_counts_all_and_lists_failures_first(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "MOST_ROWS", 3)
    monkeypatch.setattr(batch, "MOST_OPENED", 1)
    folder = write_batch(tmp_path, {f"job-{n}": {"passed": n < 4} for n in range(6)})
    page = batch.write_batch_report(folder).read_text()
    assert [n for n in range(6) if f"job-{n}" in page] == [0, 4, 5]
    assert "4 of 6 jobs passed" in page

    (linked,) = folder.glob("runs/*/report.html")
    linked.write_text("stale")
    os.utime(linked, (0, 0))
    batch.write_batch_report(folder)
    assert "Run sheet" in linked.read_text()
