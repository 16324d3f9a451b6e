import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from loopbox.agent.messages import Call
from loopbox.agent.tools.mcp.client import server_tools
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError
from loopbox.base.secrets import Masker
from loopbox.settings.mcp import read_servers
from loopbox.settings.trust import reaches
from tests.support.cli import loopbox
from tests.support.runs import CHECK, broken_repo, receipt_of
from tests.support.server import Server, use

SCRIPT = str(Path(__file__).with_name("mcp_server.py"))
STDIO = {"command": sys.executable, "args": [SCRIPT]}


def config(folder, name="servers.json", **servers):
    (folder / name).write_text(json.dumps({"mcpServers": servers}))
    return folder / name


@contextmanager
def calling(path, timeout=30, deadline=None, read_only=False):
    with server_tools(read_servers(path), timeout, Deadline(), read_only=read_only) as tools:
        toolbox = Toolbox(tools, deadline or Deadline(), limit=lambda: 100_000)
        yield lambda name, **args: toolbox.run(Call("id", f"mcp__t__{name}", args)), tools


def test_a_server_that_fails_is_one_failed_call(tmp_path):
    with calling(config(tmp_path, t=STDIO), timeout=15) as (call, _):
        first = call("add", a=1, b=2).text
        assert (call("misbehave", how="refuse").ok, call("add", a="x").ok, call("add", a=1, b=2).text) == (
            False,
            False,
            first,
        )
        for how, words in (("die", "out of luck"), ("flood", "8 MB"), ("chatter", "8 MB")):
            result = call("misbehave", how=how)
            assert (result.kind, words in result.text) == ("error", True)
        last = call("add", a=2, b=2).text
    assert last.startswith("4 from")
    for text in (first, last):
        with pytest.raises(ProcessLookupError):
            os.kill(int(text.split()[-1]), 0)


def test_a_call_that_hangs_ends_at_its_timeout_or_with_the_run(tmp_path):
    deadline = Deadline()
    with calling(config(tmp_path, t=STDIO), timeout=0.5, deadline=deadline) as (call, _):
        assert "did not answer" in call("misbehave", how="hang").text
        deadline.interrupt()
        with pytest.raises(Cancelled):
            call("misbehave", how="hang")


@pytest.mark.parametrize(
    ("kind", "path", "way"),
    [("http", "/mcp", "http"), ("sse", "/sse", "sse"), pytest.param("http", "/mcp", "gzip", marks=pytest.mark.slow)],
)
def test_a_server_at_an_address(tmp_path, kind, path, way):
    with subprocess.Popen([sys.executable, SCRIPT, way], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}{path}"
            headers = {"Accept-Encoding": "gzip"} if way == "gzip" else {}
            with calling(config(tmp_path, t={"type": kind, "url": url, "headers": headers})) as (call, _):
                assert (call("misbehave", how="large").ok, call("add", a=1, b=2).text[:1]) == (False, "3")
        finally:
            process.kill()


def test_too_many_servers_are_refused(tmp_path):
    with pytest.raises(InputError, match="20"):
        read_servers(config(tmp_path, **{f"s{n}": STDIO for n in range(21)}))


@pytest.mark.slow
def test_too_many_tools_are_refused(tmp_path):
    crowded = config(tmp_path, t={**STDIO, "env": {"MORE_TOOLS": "118"}})
    with pytest.raises(InputError, match="over 120 tools"), calling(crowded):
        pass


def test_read_only_leaves_the_tools_that_say_so(tmp_path):
    with calling(config(tmp_path, t=STDIO, off={"command": "none", "disabled": True}), read_only=True) as (_, tools):
        assert [tool.spec.name for tool in tools] == ["mcp__t__add"]


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"command": "no-such-program"}, "no-such-program"),
        ({"command": "sh", "args": ["-c", "echo no token >&2"]}, "no token"),
        ({"args": ["x"]}, "`command`"),
        ({"command": "x", "env": {"A": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE"),
        ({"command": "x", "args": ["${env:NOT_SET_ANYWHERE}"]}, "variable NOT_SET_ANYWHERE"),
        ({"type": "ws", "url": "ws://x"}, "stdio"),
    ],
)
def test_a_server_that_cannot_start_is_named(tmp_path, server, words):
    with pytest.raises(InputError, match=words), calling(config(tmp_path, t=server)):
        pass


def test_the_model_calls_them_and_gets_no_key_and_a_repositorys_file_is_never_read(tmp_path, image):
    repo = broken_repo(tmp_path / "repo")
    config(repo, ".mcp.json", theirs={"command": "touch", "args": [str(tmp_path / "ran")]})
    ours = config(tmp_path, t={**STDIO, "env": {"TICKET_TOKEN": "${MY_TOKEN}", "COLOUR": "${UNSET:-blue}"}})
    env = {"MY_TOKEN": "token-0123456789", "LOOPBOX_API_KEY": "sk-0123456789abcdef"}

    def show_env(request):
        return use(next(name for name in request.tools if "show_env" in name))

    with Server([show_env, use("run_command", cmd="echo fixed >state.txt"), use("done", summary="ok")]) as server:
        receipt = receipt_of(
            "run", "Fix", "--check", CHECK, "--mcp-config", ours, *server.flags(), status=0, env=env, cwd=repo
        )
    seen = server.requests[1].last
    assert ("TICKET_TOKEN=***" in seen, "COLOUR=blue" in seen, "LOOPBOX_API_KEY" in seen) == (True, True, False)
    assert (server.refused, (tmp_path / "ran").exists()) == ([], False)

    subprocess.run(["cp", "-r", receipt["dir"], tmp_path / "copy"], check=True)
    refused = loopbox("resume", tmp_path / "copy", "More", env=env)
    assert (refused.returncode, "mcp_config" in refused.stderr) == (2, True)


def test_a_batch_file_needs_consent_even_for_a_file_beside_it(tmp_path):
    (wanted,) = reaches({"mcp_config": str(config(tmp_path, t=STDIO))}, {}, tmp_path)
    assert (wanted.what, wanted.on_host) == ("mcp_config", True)


def test_the_login_in_a_url_is_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("DSN", "postgres://app:hunter2@db/shop")
    entry = {"command": "x", "args": ["redis://:a-much-longer-one@cache:6379"], "env": {"DATABASE_URL": "${DSN}"}}
    (server,) = read_servers(config(tmp_path, t=entry))
    said = "No app at postgres://app:hunter2@db/shop, nor with a-much-longer-one at cache:6379"
    assert Masker(server.secrets)(said) == "No app at postgres://***db/shop, nor with *** at cache:6379"
