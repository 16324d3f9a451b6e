"""What comes in and goes out around any command: encodings, pipes that close, and the platform."""

import json
import os
import subprocess

import pytest

from loopbox.record.store import find_run
from tests.support import cli
from tests.support.cli import call, start, write_plan
from tests.support.repos import write_files
from tests.support.server import Server, say

AS_WINDOWS = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; "


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def status(*args, **streams):
    with start(*args, env={"PYTHONUNBUFFERED": ""}, **streams) as process:
        return process.wait()


@pytest.mark.parametrize("data", ["Исправь падающий тест".encode("cp1251"), "Mend the café".encode() + b"\xff"])
def test_a_task_that_would_be_garbled_is_refused(tmp_path, data):
    (tmp_path / "task").write_bytes(data)
    with (tmp_path / "task").open("rb") as task, start("run", "-", stdin=task) as process:
        assert "UTF-8" in process.communicate()[1]
    assert process.returncode == 2


def test_the_model_gets_the_task_and_the_request_fields_as_they_were_written(tmp_path, broken, image):
    (tmp_path / "task").write_bytes("Répare le test qui échoue".encode("cp1252"))
    write_files(tmp_path, {"c.yaml": 'extra_body:\n  metadata: {user: "12345", enable_thinking: False}\n'})
    with Server([say("No.")]) as server, (tmp_path / "task").open("rb") as task:
        flags = ("--repo", broken, "--config", tmp_path / "c.yaml", *server.flags("chat"))
        with start("run", "-", *flags, stdin=task) as process:
            said = process.communicate()[1]
    assert process.returncode == 0, said
    assert "Windows-1252" in said
    body = server.requests[0].body
    assert "Répare le test qui échoue" in json.dumps(body, ensure_ascii=False)
    assert body["metadata"] == {"user": "12345", "enable_thinking": False}


def test_a_reader_that_leaves_changes_no_exit_status(tmp_path, broken, image, closed_pipe):
    plan = write_plan(tmp_path / "plan.json", call("write_file", path="state.txt", content="fixed\n"), call("done"))
    gone = {"stdout": closed_pipe, "stderr": closed_pipe}
    assert status("run", "Fix it", "--repo", broken, "--plan", plan, "--json", **gone) == 0
    assert find_run("last").receipt().stopped_because == "done"
    expected = {("diff",): 0, ("show",): 0, ("nope",): 2}
    assert {args: status(*args, **gone) for args in expected} == expected


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_result_that_the_disk_did_not_take_is_an_error():
    with open("/dev/full", "w") as full:
        assert status("ls", "--json", stdout=full) == 3
        assert status("show", "nothing", stderr=full) == 2


@pytest.mark.parametrize(
    ("code", "lines"), [("from loopbox.__main__ import main; main()", 1), ("from loopbox import run", None)]
)
def test_windows_is_sent_to_wsl(code, lines):
    python = cli.COMMAND[0]
    done = subprocess.run([python, "-P", "-c", AS_WINDOWS + code, "ls"], capture_output=True, text=True)
    said = done.stderr.splitlines()
    assert done.returncode != 0
    assert "WSL" in said[-1]
    assert lines in (None, len(said))
