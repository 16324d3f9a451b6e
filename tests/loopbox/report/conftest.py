"""A few real runs, made once and shared. Each is moved after it ends, and its source is deleted."""

import json
import os
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.folders import locked
from tests.loopbox.report.records import HOSTILE, cli
from tests.support.cli import call, loopbox, write_plan
from tests.support.repos import write_files
from tests.support.server import Server, fail, say, think, use, use_raw

TEST = "import unittest, app\nclass T(unittest.TestCase):\n    def test_{}(self): self.assertEqual(app.X, 2, {!r})\n"
GREP = ("--check", "grep -q fixed f")


def shared(make):
    """A session's fixture that one of pytest's worker processes makes, and the others use."""

    @pytest.fixture(scope="session", name=make.__name__)
    def fixture(record, tmp_path_factory):
        base = tmp_path_factory.getbasetemp()
        kept = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"{make.__name__}.pickle"
        with locked(kept.with_suffix(".lock"), Deadline(500)):
            if not kept.exists():
                kept.write_bytes(pickle.dumps(make(record, tmp_path_factory.mktemp(make.__name__))))
        return pickle.loads(kept.read_bytes())

    return fixture


@pytest.fixture(scope="session")
def record(tmp_path_factory, image):
    def record(*args, files=None, plan=None):
        top = tmp_path_factory.mktemp("recorded")
        source = write_files(top / "source", files or {"f": "broken\n"})
        planned = ["--plan", write_plan(top / "plan.json", *plan)] if plan is not None else []
        with pytest.MonkeyPatch.context() as scoped:
            scoped.setenv("LOOPBOX_HOME", str(top))
            scoped.setenv("XDG_CONFIG_HOME", str(top))
            done = cli(*args, "--repo", source, *planned, "--json")
        assert done.stdout, done.stderr
        shutil.rmtree(source)
        (top / "plan.json").unlink(missing_ok=True)
        return Path(json.loads(done.stdout)["dir"]).rename(top / "moved é#?")

    return record


@shared
def eventful(record, top):
    """A served model that thinks, is blocked, is cut off, is compacted, writes hostile text, and passes."""
    checks = [
        {"id": "unit", "cmd": "python -m unittest test_app"},
        {"id": "held-out", "cmd": "python -m unittest test_unseen", "files": ["test_unseen.py"]},
    ]
    folder = write_files(
        top,
        {
            "checks.json": json.dumps({"checks": checks}),
            "test_unseen.py": TEST.format("unseen", "unseen output"),
            "rules.md": "Never use tabs.",
        },
    )
    script = [
        think(HOSTILE) + say(HOSTILE) + use("read_file", path="app.py") + use("run_command", cmd="date +%N; exit 3"),
        use("run_command", cmd="touch blocked; git push"),
        use_raw("write_file", '{"path": "cut", "content": "hal').but(ending="cut_off"),
        use("write_file", path="<img src=x> `@octocat`.md", content=HOSTILE),
        *(use("run_command", cmd=f"seq {n} 900") for n in range(5)),
        use("edit_file", path="app.py", old="1", new="2"),
        use("done", summary=HOSTILE),
    ]
    with Server(lambda request: script.pop(0) if request.tools else "Notes so far.") as server:
        path = record(
            *("run", HOSTILE, *server.flags("anthropic"), "--context-budget", 3500),
            *("--checks-file", folder / "checks.json", "--instructions", folder / "rules.md"),
            files={"app.py": "X = 1\n", "test_app.py": TEST.format("shown", "shown output")},
        )
    return SimpleNamespace(path=path, requests=[request for request in server.requests if request.tools])


@shared
def plain(record, top):
    plan = [call("run_command", cmd="date +%N; ls -l"), call("write_file", path="f", content="fixed\n"), call("done")]
    return record("run", "Fix f", *GREP, plan=plan)


@shared
def fresh_starts(record, top):
    plan = [call("run_command", cmd=f"echo {n} >> f") for n in (1, 2)]
    return record("run", "Fix f", *GREP, "--max-turns", 1, "--max-iters", 2, plan=plan)


@shared
def refused(record, top):
    with Server([fail(401)]) as server:
        return record("run", "Fix f", *server.flags("anthropic"))


@shared
def verified(record, top):
    folder = write_files(top, {"p": "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-broken\n+fixed\n"})
    return record("verify", "--patch", folder / "p", *GREP)


@shared
def chatted(record, top):
    """Three instructions, of which the second is undone."""
    source = write_files(top / "source", {"f": ""})
    script = [turn for n in (1, 2, 3) for turn in (use("run_command", cmd=f"echo {n} >> f"), say(f"Added {n}."))]
    with Server(script) as server:
        done = loopbox(
            *("chat", "--repo", source, *server.flags("anthropic"), "--json"),
            input="Add one\nAdd two\n/undo\nAdd three\n/quit\n",
            env={"LOOPBOX_HOME": str(top), "XDG_CONFIG_HOME": str(top)},
        )
    return SimpleNamespace(path=Path(json.loads(done.stdout)["dir"]), requests=server.requests)


@pytest.fixture
def run_of(request):
    """The folder of the shared run with this name."""
    return lambda name: getattr(found := request.getfixturevalue(name), "path", found)


@pytest.fixture
def copy_of(tmp_path):
    return lambda run: Path(shutil.copytree(run, tmp_path / "copy", symlinks=True))
