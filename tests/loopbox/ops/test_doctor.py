import json

import pytest

from loopbox.base.deadline import Deadline
from loopbox.ops.doctor import examine
from loopbox.runner.run import Caller
from loopbox.settings.config import make_job
from tests.support.runs import receipt_of
from tests.support.server import Server, fail, say, use

DATE = use("run_command", cmd="date")


@pytest.fixture
def failed(tmp_path, monkeypatch):
    """What fails after the engine, which is dead here."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")

    def failed(**settings):
        diagnoses = examine(make_job({"engine": "docker", **settings}), Caller(Deadline()), print)
        engine, *rest = [diagnosis for diagnosis in diagnoses if not diagnosis.ok]
        assert engine.subject == "engine"
        assert not any("canary" in diagnosis.text for diagnosis in rest)
        return [diagnosis.subject for diagnosis in rest]

    return failed


def test_a_projects_own_settings_do_not_disturb_it(image, tmp_path):
    config = {"setup": "exit 1", "build": "exit 1", "include": ["local.env"], "protect": ["tests/"], "check": "exit 1"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with Server([DATE, say("OK")], window=8192, pose="llama.cpp") as server:
        flags = ["--base-url", server.url, "--memory", "1g", "--config", tmp_path / "config.json"]
        diagnoses = receipt_of("doctor", *flags, status=0)
    subjects = ["engine", "image", "command", "mount", "endpoint", "key", "window", "tool call"]
    assert ([diagnosis["subject"] for diagnosis in diagnoses], server.refused) == (subjects, [])


@pytest.mark.parametrize(
    ("turn", "window", "subjects"),
    [
        (DATE, 8192, []),
        (DATE, 1024, ["window"]),
        (say("Today is Friday."), 8192, ["tool call"]),
        (fail(401, "Who is canary-123?"), 8192, ["key"]),
        (fail(402, "This key has no credit."), 8192, ["endpoint"]),
    ],
)
def test_each_failure_of_the_model_has_its_subject(failed, turn, window, subjects):
    with Server([turn], window, pose="llama.cpp") as server:
        assert failed(base_url=server.url + "?key=canary-123") == subjects


@pytest.mark.parametrize(
    ("settings", "subject"), [({"model": "openai/m"}, "key"), ({"base_url": "box:80?key=canary"}, "endpoint")]
)
def test_a_wrong_setting_has_its_subject(failed, settings, subject):
    assert failed(**settings) == [subject]


@pytest.mark.parametrize(("parameters", "subjects"), [(10**9, []), (8 * 10**9, ["tool call"])])
def test_a_model_that_is_guided_needs_no_call(failed, parameters, subjects):
    with Server([say("Today is Friday.")], 8192, pose="llama.cpp", parameters=parameters) as server:
        assert failed(base_url=server.url) == subjects
