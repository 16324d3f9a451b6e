"""The root Dockerfile: loopbox in a container, with an engine that cannot see its disk."""

import json
import os
import secrets
import subprocess
from pathlib import Path

import pytest

from loopbox.sandbox.egress.host import read_host
from tests.support.needs import missing


def docker(*args, env=None):
    done = subprocess.run(["docker", *args], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_demo_passes_from_inside_the_runners_image(shipped):
    engine = docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}").strip()
    if not engine.startswith("unix://"):
        missing("an engine on a Unix socket")
    tag, host = f"loopbox-test-{secrets.token_hex(4)}", read_host(everything=True)
    authorities = "".join(path.read_text() for path in Path("/usr/local/share/ca-certificates").glob("*.crt"))
    arguments = {"BASE": shipped("python"), "EXTRA_CA": authorities}
    arguments |= {name: value for name, value in host.indexes.items() if name == "PIP_INDEX_URL"}
    flags = [word for name in arguments for word in ("--build-arg", name)]
    env = {**os.environ, **arguments}
    build = ("build", "--force-rm", "--network=host", *flags, Path(__file__).parents[2])
    mount = f"type=bind,source={engine.removeprefix('unix://')},target=/var/run/docker.sock"
    try:
        docker(*build, "--target", "install", "-t", f"{tag}:install", env=env)  # Named, so that it can be removed.
        docker(*build, "-t", tag, env=env)
        receipt = docker("run", "--rm", "--network=none", "--mount", mount, tag, "demo", "median", "--json")
        assert json.loads(receipt)["verdict"] == "passed"
    finally:
        subprocess.run(["docker", "rmi", tag, f"{tag}:install"], capture_output=True)
