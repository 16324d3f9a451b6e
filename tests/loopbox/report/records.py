"""Hostile text, the command line in this process, and folders too large to be made by real runs."""

import hashlib
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from itertools import count
from subprocess import CompletedProcess
from unittest.mock import patch

from loopbox.agent.events import Called, Compacted, Opened, Replied, Returned
from loopbox.agent.messages import Call, Reply, ToolResult, Usage
from loopbox.agent.stops import Stop
from loopbox.checks.results import CheckResult, Judgement
from loopbox.cli.main import main
from loopbox.record.events import Checked, Connected, Entry, Inputs, Saved, Started, Stopped
from loopbox.record.store import RunFolder, append
from loopbox.workspaces.patch import count_lines

HOSTILE = (
    "</script></pre></template></title><!--<script><img src=x onerror=alert(1)>\"'><a href=x>link</a> "
    "@octocat #1 ![i](x.png) [bold red]rich[/] \x1b]0;title\x07\x1b[2J \u202e\n```\n# heading\n````\r~~~\n|a|b|\n/close"
)
PATCH = b"diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old line\n+new line\n"


def cli(*args):
    """Like tests.support.cli.loopbox, without the time that a new process takes."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with patch.object(sys, "argv", ["loopbox", *map(str, args)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as end:
            status = end.code
    return CompletedProcess(args, status, out.getvalue(), err.getvalue())


def ok(*args):
    done = cli(*args)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def edit_trace(folder, kind, change):
    """Have `change` alter each event of that kind in place."""
    events = [json.loads(line) for line in (folder / "trace.jsonl").read_bytes().splitlines()]
    for event in events:
        if event["type"] == kind:
            change(event)
    (folder / "trace.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))


def write_run(
    path,
    *,
    turns=2,
    passed=True,
    model="m",
    cost=0.01,
    text="fine",
    diff=PATCH,
    error=None,
    compact=0,
    stop=None,
    judged=None,
    job=None,
    **saved,
):
    """`judged` replaces fields of the patch's judgement, and `saved` those of the Saved event."""
    path.mkdir(parents=True)
    folder, digest, clock = RunFolder(path), hashlib.sha256(diff).hexdigest(), count(1_700_000_000)
    events = [
        Started(path.name, "run", {"task": text, **(job or {})}, Inputs(), "0"),
        Checked(None, _judged(False, text)),
        Connected(model, 60_000),
        Opened("system", (), text),
    ]
    for turn in range(1, turns + 1):
        call = Call(f"c{turn}", "read_file", {"path": f"file-{turn}.py"})
        said = f"{call.args['path']}: {error}" if error else f"result of turn {turn}: {text}"
        usage = Usage(500 + 300 * ((turn - 1) % (compact or turns)), 0, 10, cost)
        events += [Replied(turn, Reply("", (call,), usage=usage)), Called(turn, call)]
        events += [Returned(turn, ToolResult(call.id, said, "error" if error else "ran"))]
        events += [Compacted(f"summary at {turn}", 4, 300, 9000, None)] if compact and turn % compact == 0 else []
    events += [
        Checked(digest, _judged(passed, text).model_copy(update=judged)),
        replace(Saved(digest, ("f",), *count_lines(diff), (), ()), **saved),
    ]
    events += [Stopped(Stop(stop or ("done" if passed else "stalled"), text))]
    with folder.appending() as trace:
        for event in events:
            append(trace, Entry(next(clock), event))
    (path / "patch.diff").write_bytes(diff)
    (path / "receipt.json").write_text(folder.ledger().receipt(path).model_dump_json())
    return folder


def write_batch(path, jobs, **marker):
    """`jobs` maps each id to the options of `write_run`."""
    lines = []
    for job, options in jobs.items():
        run = write_run(path / "runs" / hashlib.sha256(f"{path}{job}".encode()).hexdigest()[:12], **options)
        lines.append(json.dumps({"job": job, **run.receipt().model_dump(mode="json", exclude={"steps"})}) + "\n")
    (path / "results.jsonl").write_text("".join(lines))
    (path / "batch.json").write_text(json.dumps({"format": 1, "file": "jobs.csv", "jobs": len(jobs), **marker}))
    return path


def _judged(passed, text):
    result = CheckResult(
        id=text[:200], passed=passed, exit_code=int(not passed), output=text, why=None if passed else text
    )
    failing = () if passed else (result.id,)
    return Judgement(verdict="passed" if passed else "failed", results=(result,), residual_failing=failing)
