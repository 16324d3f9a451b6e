"""Small jobs, and a scripted model that does what each job's task says."""

import json
import re
from collections import Counter

from tests.support.repos import make_repo
from tests.support.server import use

CHECK = "grep -qx fixed state"
PRICES = {"input": 0, "output": 1_000_000}
"""A dollar for each token of output."""


def project(folder):
    return make_repo(folder, {"state": "broken\n", ".gitignore": "junk\n"})


def writes(content):
    return [{"tool": "write_file", "args": {"path": "state", "content": content}}]


def write_jobs(path, *jobs):
    path.write_text("".join(json.dumps(job, default=str) + "\n" for job in jobs))
    return path


def results(out):
    rows = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    assert len({row["job"] for row in rows}) == len(rows), "a job has two lines"
    return {row["job"]: row for row in rows}


def endings(out):
    return {job: (row["verdict"], row["stopped_because"]) for job, row in results(out).items()}


def run_ids(out):
    return {job: row["id"] for job, row in results(out).items()}


def copies(out):
    return [path for name in ("workspace", "scratch", ".box-*") for path in out.glob(f"runs/*/{name}")]


def containers(engine, out):
    if engine.name != "docker":
        return []
    runs = {path.name for path in out.glob("runs/*")}
    return [box for box in engine.api.containers(all=True) if box["Labels"].get("loopbox.run") in runs]


def name_in(request):
    """Tasks read `job NAME`."""
    return re.search(r"job (\w+)", request.texts[0])[1]


def asked(server):
    return Counter(map(name_in, server.requests))


def solve(request, content="fixed\n"):
    """In one reply, which costs a dollar at PRICES."""
    reply = use("write_file", path="state", content=content) + use("done", summary="ok")
    return reply.but(usage={"output": 1})
