"""A small broken project, and ways to run loopbox on it."""

import json
import subprocess

from tests.support.cli import call, loopbox
from tests.support.repos import make_repo

# A check in plain sh costs no Python start-up.
CHECK = "grep -qx fixed state.txt"
FIX = call("write_file", path="state.txt", content="fixed\n")
DONE = call("done", summary="Fixed it.")


def broken_repo(folder, **more):
    return make_repo(folder, {"state.txt": "broken\n", **more})


def sh(cmd, **args):
    return call("run_command", cmd=cmd, **args)


def receipt_of(*args, status, **options):
    done = loopbox(*args, "--json", **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def events(run_dir, kind=None):
    with open(f"{run_dir}/trace.jsonl", "rb") as trace:
        found = [json.loads(line) for line in trace if line.endswith(b"\n")]
    return [event for event in found if kind in (None, event["type"])]


def results(run_dir):
    return [event["result"]["text"] for event in events(run_dir, "returned")]


def kinds(run_dir):
    return [event["result"]["kind"] for event in events(run_dir, "returned")]


def containers(run_id):
    command = ["docker", "ps", "--all", "--quiet", "--filter", f"label=loopbox.run={run_id}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
