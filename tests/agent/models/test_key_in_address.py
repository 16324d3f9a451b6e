"""A key in --base-url reaches the server, and neither the screen nor the disk."""

import json

import pytest

from tests.support.cli import loopbox
from tests.support.runs import broken_repo
from tests.support.server import Server, fail, use

QUERY = "/v1?api-key=canary%2B123"


@pytest.fixture
def run(home, tmp_path):
    """A command, after which the key is nowhere."""

    def run(*args, status):
        done = loopbox(*args, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        assert "canary" not in done.stdout + done.stderr
        files = [path for folder in (home, tmp_path) for path in folder.rglob("*") if path.is_file()]
        assert [path for path in files if b"canary" in path.read_bytes()] == []
        return done.stdout

    return run


def quoting(status):
    return lambda request: fail(status, f"No route for {request.path}, with the key canary+123")


def test_a_run_and_its_resumption(run, image, tmp_path):
    with Server([quoting(500), quoting(400), use("done", summary="Done.")]) as server:
        address = ("--base-url", server.url + QUERY)
        receipt = json.loads(run("run", "Go", "--repo", broken_repo(tmp_path / "repo"), *address, "--json", status=3))
        assert receipt["stopped_because"] == "model_error"
        run("resume", "last", status=2)
        assert len(server.requests) == 2
        run("resume", "last", *address, status=0)
    assert {path.partition("?")[2] for _, path, _ in server.visits} == {"api-key=canary%2B123"}


def test_a_batch(run, image, tmp_path):
    jobs = [{"repo": str(broken_repo(tmp_path / "repo")), "task": "Go"}]
    (tmp_path / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    with Server(quoting(401)) as server:
        run("batch", "jobs.json", "--out", "out", "--base-url", server.url + QUERY, status=3)
    assert server.requests


def test_a_login_is_refused(run, tmp_path):
    with Server() as server:
        address = server.url.replace("//", "//me:canary@")
        run("run", "Go", "--repo", broken_repo(tmp_path / "repo"), "--base-url", address, status=2)
    assert not server.visits
