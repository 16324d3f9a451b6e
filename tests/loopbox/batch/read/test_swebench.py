"""SWE-bench instances in, predictions out, on a small image of the shape that its own have."""

import io
import json
import secrets
import subprocess
import sys

import pytest

from loopbox import InputError, run_batch
from loopbox.batch.read.jobs import JobList
from tests.loopbox.batch.fleet import write_jobs
from tests.support.repos import make_repo
from tests.support.server import Server, use

DOCKERFILE = """FROM {base}
USER root
RUN mkdir -p /testbed /opt/env/bin && cd /testbed && echo broken > state \\
 && git init -q && git add . && git -c user.name=t -c user.email=t@example.invalid commit -qm Start \\
 && printf '#!/bin/sh\\necho fixed\\n' > /opt/env/bin/oracle && chmod +x /opt/env/bin/oracle \\
 && echo 'export PATH=/opt/env/bin:$PATH' > /root/.bashrc
"""
INSTANCE = {
    "instance_id": "Org__proj-12",
    "repo": "Org/proj",
    "base_commit": "0" * 40,
    "problem_statement": "The state is broken.",
    "hints_text": "HIDDEN hint",
    "patch": "HIDDEN fix",
    "test_patch": "HIDDEN tests",
    "FAIL_TO_PASS": '["HIDDEN_test"]',
    "PASS_TO_PASS": ["HIDDEN_other"],
    "eval_script": "HIDDEN script",
}
# The harness's package imports its data set and cloud libraries, which reading a file does not use.
LOADER = """
import json, sys, types
from unittest.mock import Mock
sys.path.insert(0, sys.argv[1])
sys.modules.update(datasets=Mock(), dotenv=Mock(), tqdm=Mock())
sys.modules["swebench.harness"] = harness = types.ModuleType("swebench.harness")
harness.__path__ = [sys.argv[1] + "/swebench/harness"]
from swebench.harness.utils import get_predictions_from_file
print(json.dumps(get_predictions_from_file(sys.argv[2], "unused", "test")))
"""


@pytest.fixture
def testbed(docker_engine, image):
    tag = f"loopbox-test-testbed:{secrets.token_hex(6)}"
    recipe = io.BytesIO(DOCKERFILE.format(base=image).encode())
    log = list(docker_engine.api.build(fileobj=recipe, tag=tag, forcerm=True, network_mode="none", decode=True))
    assert "error" not in log[-1], log
    yield tag
    docker_engine.api.remove_image(tag, force=True)


def test_an_instance_names_its_image_unless_a_flag_does(tmp_path):
    file = write_jobs(tmp_path / "lite.jsonl", INSTANCE, {**INSTANCE, "instance_id": "b", "image_name": "own:1"})
    jobs = JobList(file, {})
    assert [jobs.job(one).image for one in jobs.listed] == [
        "swebench/sweb.eval.x86_64.org_1776_proj-12:latest",
        "own:1",
    ]
    assert JobList(file, {"image": "mine"}).job(jobs.listed[0]).image == "mine"
    with pytest.raises(InputError, match=r"line 1: .*problem_statement"):
        JobList(write_jobs(file, {"instance_id": "a"}), {})


def test_the_harness_reads_the_predictions_and_the_agent_saw_no_answer(tmp_path, testbed):
    def model(request):
        if "Nothing" in request.texts[0] or request.results:
            return use("done", summary="ok")
        return use("run_command", cmd='[ "$(id -u) $PWD" = "0 /testbed" ] && oracle > state')

    instances = [INSTANCE, {**INSTANCE, "instance_id": "Org__proj-13", "problem_statement": "Nothing to do."}]
    file, out = write_jobs(tmp_path / "lite.jsonl", *({**one, "image": testbed} for one in instances)), tmp_path / "out"
    with Server(model) as server:
        result = run_batch(file, out, model=server.model(), base_url=server.url)
    assert result.exit_status == 0, [receipt.refusal for _, receipt in result.receipts()]
    assert not any("HIDDEN" in request.text for request in server.requests)
    assert not any(b"HIDDEN" in path.read_bytes() for path in out.rglob("*") if path.is_file())

    harness = tmp_path / "harness"
    install = ("pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", harness, "swebench==5.0.2")
    subprocess.run([sys.executable, "-m", *install], check=True, timeout=300)
    read = subprocess.check_output([sys.executable, "-c", LOADER, harness, out / "predictions.jsonl"], timeout=60)
    fixed, untouched = json.loads(read)
    assert untouched == {"instance_id": "Org__proj-13", "model_name_or_path": server.model(), "model_patch": ""}
    repo = make_repo(tmp_path / "repo", {"state": "broken\n"})
    subprocess.run(["git", "apply"], input=fixed["model_patch"], text=True, cwd=repo, check=True)
    assert (fixed["instance_id"], (repo / "state").read_text()) == ("Org__proj-12", "fixed\n")
