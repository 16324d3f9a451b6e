"""SWE-bench instances in, predictions out, on a small image of the shape that its own have."""

import io
import json
import secrets
import subprocess
import sys
from functools import partial

import pytest

from loopbox import InputError, run_batch
from loopbox.base.deadline import Deadline
from loopbox.batch.predictions import as_text
from loopbox.batch.read.jobs import JobList
from loopbox.workspaces.git import DIFF, Git
from tests.loopbox.batch.fleet import write_jobs
from tests.support.cli import loopbox
from tests.support.repos import git, make_repo, write_files
from tests.support.server import Server, use

DOCKERFILE = """FROM {base}
USER root
RUN mkdir -p /testbed /opt/env/bin && cd /testbed && printf 'caf\\351\\nbroken\\n' > state \\
 && git init -q && git add . && git -c user.name=t -c user.email=t@example.invalid commit -qm Start \\
 && git checkout -qb Org__proj-14 && echo 'its own bug' > state \\
 && git -c user.name=t -c user.email=t@example.invalid commit -qam Bug && git checkout -q - \\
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


@pytest.fixture(scope="module")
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


@pytest.mark.parametrize("image", ["./ctx", "/srv/ctx", "~/ctx", "ctx/Dockerfile", ["a"]], ids=str)
def test_an_instances_image_is_only_a_reference(tmp_path, image):
    instance = {**INSTANCE, "image": image}
    for jobs in ([instance], write_jobs(tmp_path / "lite.jsonl", instance)):
        with pytest.raises(InputError) as caught:
            run_batch(jobs, tmp_path / "out", plan=[], trust=True)
        assert caught.value.setting == "image"


@pytest.fixture(scope="module")
def solved(tmp_path_factory, testbed):
    """A batch's folder, and all that its model was sent."""

    def model(request):
        if "Nothing" in request.texts[0] or request.results:
            return use("done", summary="ok")
        if "branch" in request.texts[0]:
            return use("run_command", cmd="echo fixed >> state")
        return use("run_command", cmd='[ "$(id -u) $PWD" = "0 /testbed" ] && sed -i "s/broken/$(oracle)/" state')

    folder = tmp_path_factory.mktemp("solved")
    instances = [INSTANCE, {**INSTANCE, "instance_id": "Org__proj-13", "problem_statement": "Nothing to do."}]
    instances.append({**INSTANCE, "instance_id": "Org__proj-14", "problem_statement": "The bug is on a branch."})
    file = write_jobs(folder / "lite.jsonl", *({**one, "image": testbed} for one in instances))
    with Server(model) as server:
        own = {"LOOPBOX_HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
        done = loopbox("batch", file, "--out", folder / "out", *server.flags(), env=own)
    assert done.returncode == 0, done.stderr
    return folder / "out", "".join(request.text for request in server.requests)


def predictions(out):
    return [json.loads(line) for line in (out / "predictions.jsonl").read_text().splitlines()]


def test_the_agent_saw_no_answer(solved):
    out, sent = solved
    assert "HIDDEN" not in sent
    assert not any(b"HIDDEN" in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_a_prediction_gives_the_runs_bytes(solved, tmp_path):
    fixed, untouched, _ = predictions(solved[0])
    assert untouched == {"instance_id": "Org__proj-13", "model_name_or_path": "openai/scripted", "model_patch": ""}
    repo = make_repo(tmp_path / "repo", {"state": b"caf\xe9\nbroken\n"})
    subprocess.run(["git", "apply"], input=fixed["model_patch"].encode(), cwd=repo, check=True)
    assert (fixed["instance_id"], (repo / "state").read_bytes()) == ("Org__proj-12", b"caf\xe9\nfixed\n")


def test_an_instance_starts_from_the_branch_of_its_name(solved):
    assert predictions(solved[0])[2]["model_patch"].endswith("\n its own bug\n+fixed\n")


def test_an_instance_of_swe_smith_must_have_its_branch():
    jobs = JobList([{**INSTANCE, "image_name": "someone/swesmith.x86_64.org_1776_proj.0a1b2c3d"}], {})
    assert jobs.job(jobs.listed[0]).ref == INSTANCE["instance_id"]


def test_any_patch_as_text_has_the_same_effect(tmp_path):
    lines = b"".join(b"%d caf\xe9\r\n" % (number**7) for number in range(60))
    before = {"plain": "a\n", "gone": b"\xff\n", "old name": lines, "run": b"\xe9\n", "emptied": b"\xe9"}
    repo = make_repo(tmp_path / "repo", before)
    for name in ("gone", "old name"):
        (repo / name).unlink()
    write_files(repo, {"plain": "é\n", "né w": lines + b"more", "run": b"\xe8\n", "emptied": b"", "added": b"\x80"})
    (repo / "run").chmod(0o755)
    git(repo, "add", "--all")
    wanted = git(repo, "write-tree").strip()
    stored = partial(Git(repo / ".git"), deadline=Deadline())
    text = as_text(stored(*DIFF, "HEAD", wanted), partial(stored, "cat-file", "blob"))
    assert "\n+é\n" in text
    other = make_repo(tmp_path / "other", before)
    subprocess.run(["git", "apply", "--index"], input=text.encode(), cwd=other, check=True)
    assert git(other, "write-tree").strip() == wanted


@pytest.mark.slow
def test_the_harness_reads_the_predictions(solved, tmp_path):
    out, harness = solved[0], tmp_path / "harness"
    install = ("pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", harness, "swebench==5.0.2")
    subprocess.run([sys.executable, "-m", *install], check=True, timeout=300)
    read = subprocess.check_output([sys.executable, "-c", LOADER, harness, out / "predictions.jsonl"], timeout=60)
    assert json.loads(read) == predictions(out)
