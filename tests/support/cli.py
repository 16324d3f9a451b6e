"""Drive the real command line, in a process of its own."""

import json
import os
import subprocess
import sys
import time

COMMAND = (sys.executable, "-P", "-m", "loopbox")


def loopbox(*args, env=None, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        **({} if "input" in options else {"stdin": subprocess.DEVNULL}),
        **options,
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def start(*args, env=None, **options):
    """Use as a context manager."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*COMMAND, *map(str, args)]
    return subprocess.Popen(command, env={**os.environ, **(env or {})}, text=True, **{**pipes, **options})


def call(tool, /, **args):
    return {"tool": tool, "args": args}


def write_plan(path, *calls):
    path.write_text(json.dumps(calls))
    return path


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value
