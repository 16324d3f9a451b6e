"""Servers beside a box. This one is a few lines of Python, so that nothing has to be fetched."""

import json
import signal
from dataclasses import replace

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.record.store import all_runs
from loopbox.sandbox.policy import Egress, Policy, Service
from loopbox.settings.config import load_job
from tests.support.cli import loopbox, start, wait_until, write_plan
from tests.support.repos import make_repo
from tests.support.runs import DONE, containers, receipt_of, sh

# It runs what is posted, in its own container.
SERVER = """
import http.server, subprocess
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        done = subprocess.run(self.rfile.read(int(self.headers["content-length"])), shell=True, capture_output=True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(done.stdout + done.stderr)
http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""


def ask(command, host="store"):
    code = (
        "import sys, urllib.request as r; print(r.urlopen(sys.argv[1], sys.argv[2].encode()).read().decode(), end='')"
    )
    return f'python3 -c "{code}" http://{host}:8000 {json.dumps(command)}'


@pytest.fixture
def config(tmp_path, image, docker_engine):
    def config(**more):
        service = {"name": "store", "image": image, "ports": 8000, "command": ["python3", "-c", SERVER], **more}
        (tmp_path / "config.json").write_text(json.dumps({"services": [service]}))
        return "--config", tmp_path / "config.json"

    return config


def test_a_service_has_no_way_out_and_outlives_the_shell(docker_engine, image, tmp_path):
    service = Service(("store",), image, (8000,), ("python3", "-c", SERVER), memory=64 << 20)
    policy = Policy(image, "services-test", services=(service,), relay_image=image)
    (tmp_path / "box").mkdir()
    with docker_engine.open(tmp_path / "box", replace(policy, network=Egress(("example.invalid",))), Deadline()) as box:

        def run(command):
            return box.run(command, timeout=60, deadline=Deadline()).stdout.text(2000)

        port = run("echo ${http_proxy##*:}").strip()
        reach = f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}' 2>/dev/null && echo reached || echo refused"
        assert (run(reach), run(ask(reach))) == ("reached\n", "refused\n")
        assert run(ask("echo kept >/tmp/data; tail -n +3 /proc/net/dev | cut -d: -f1", "localhost")).split() == ["lo"]
        assert "full" in run(ask("head -c 100000000 /dev/zero | tail >/dev/null || echo full"))
        box.container.remove()
        assert run(ask("cat /tmp/data")) == "kept\n"
    assert containers("services-test") == []


def test_nothing_that_the_agent_stores_reaches_the_verdict(tmp_path, config):
    plan = write_plan(tmp_path / "plan.json", sh(ask("echo fixed >/tmp/state") + " && touch notes"), DONE)
    flags = (
        "--repo",
        make_repo(tmp_path / "repo", {}),
        "--plan",
        plan,
        "--max-turns",
        2,
        *config(ready="test -d /tmp"),
    )
    receipt = receipt_of("run", "Fix", *flags, "--check", ask("cat /tmp/state") + " | grep -x fixed", status=1)
    assert (receipt["verdict"], receipt["files_changed"], containers(receipt["id"])) == ("failed", ["notes"], [])


def test_one_that_does_not_come_up_stops_the_run_with_its_log(tmp_path, config):
    flags = ("--repo", make_repo(tmp_path / "repo", {}), "--plan", write_plan(tmp_path / "plan.json", DONE))
    receipt = receipt_of("run", "Fix", *flags, *config(command="sh -c 'echo no licence; exit 1'"), status=3)
    assert (receipt["stopped_because"], receipt["turns"], "no licence" in receipt["refusal"]) == (
        "setup_failed",
        0,
        True,
    )
    assert containers(receipt["id"]) == []


def test_they_die_with_a_killed_run(tmp_path, config):
    plan = write_plan(tmp_path / "plan.json", sh("touch up; sleep 600"))
    with start("run", "Fix", "--repo", make_repo(tmp_path / "repo", {}), "--plan", plan, *config()) as process:
        wait_until(lambda: all_runs() and (all_runs()[0].workspace / "up").exists())
        assert len(containers(all_runs()[0].path.name)) == 4
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not containers(all_runs()[0].path.name))


@pytest.mark.parametrize("given", [["mongo"], ["postgres:latest"], ["redis", "redis:7"]])
def test_a_wrong_name_is_refused(given):
    done = loopbox("run", "Fix", *(word for name in given for word in ("--service", name)))
    assert (done.returncode, "service" in done.stderr) == (2, True)


def test_too_many_services_or_ports_are_refused(tmp_path, image, docker_engine):
    with pytest.raises(InputError, match="at most 8"):
        load_job({"service": [{"name": f"s{number}", "image": "any"} for number in range(9)]})
    flags = ("--repo", make_repo(tmp_path / "repo", {}), "--plan", write_plan(tmp_path / "plan.json", DONE))
    services = [{"name": f"s{first}", "image": image, "ports": list(range(first, 8051, 2))} for first in (8000, 8001)]
    (tmp_path / "config.json").write_text(json.dumps({"services": services}))
    done = loopbox("run", "Fix", *flags, "--config", tmp_path / "config.json")
    assert (done.returncode, "over 50 ports" in done.stdout + done.stderr) == (2, True)
