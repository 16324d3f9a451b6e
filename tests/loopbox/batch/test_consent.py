"""A batch file may be anyone's: what it needs consent for, and how little it can do to the user's caps and guards."""

import json

import pytest

from loopbox import InputError
from loopbox.base.deadline import Deadline
from loopbox.batch.read.jobs import JobList
from loopbox.batch.rules import BatchRules
from loopbox.batch.validation import validate
from loopbox.settings.job import having
from loopbox.settings.traits import Trait
from tests.support.cli import loopbox
from tests.support.repos import write_files

PAID, FREE = {"input": 1, "output": 2}, {"input": 0, "output": 0}
SERVER = {"model": "local", "base_url": "http://127.0.0.1:1"}
"""Never asked: these tests only validate."""


@pytest.fixture
def folder(tmp_path):
    """The batch file's, with links that stay in it and links that leave it."""
    write_files(tmp_path, {"notes.md": "private", "outer/test.sh": "true", "checks.yaml": "['true']"})
    files = {
        "app/state": "",
        "rules.md": "Be brief",
        "plan.json": "[]",
        ".env": "KEY=private",
        ".ssh/config": "private",
        "keys.yaml": "[{cmd: 'true', files: [.ssh]}]",
        "Dockerfile": "FROM scratch",
        "hidden/test.sh": "true",
        "linked/deep/test.sh": "true",
        "inside.yaml": "[{cmd: 'true', files: [hidden]}]",
        "above.yaml": "[{cmd: 'true', files: [../outer]}]",
        "mapped.yaml": f"[{{cmd: 'true', files: [{{source: {tmp_path}/notes.md, target: t}}]}}]",
        "linked.yaml": "[{cmd: 'true', files: [linked]}]",
    }
    folder = write_files(tmp_path / "batch", files)
    for link, target in {
        "out.md": "../notes.md",
        "in.md": "rules.md",
        "hidden/loop": ".",
        "linked/deep/next": "../../next",
    }.items():
        (folder / link).symlink_to(target)
    (folder / "next").mkdir()
    (folder / "next/out").symlink_to(tmp_path / "notes.md")
    return folder


def checked(folder, row, users=None, defaults=None, **rules):
    """The job that the row becomes, and what the user is told."""
    file = folder / "jobs.json"
    file.write_text(json.dumps({"defaults": defaults or {}, "jobs": [{"repo": "app", "task": "t", **row}]}))
    rules = BatchRules(**rules)
    jobs = JobList(file, {"generate": "true"} if users is None else users, None, rules)
    warnings = validate(jobs, rules, None, Deadline()).warnings
    return jobs.job(jobs.listed[0]), warnings


def refusal(*args, **options):
    with pytest.raises(InputError) as caught:
        checked(*args, **options)
    return caught.value.setting


@pytest.mark.parametrize(
    "row",
    [
        {"network": "open"},
        {"allow_host": "example.invalid"},
        {"setup": "make deps"},
        {"setup": "auto", "shell_init": "./send"},
        {"setup": "auto", "env": {"BASH_ENV": "./send"}},
        {"setup": "auto", "image": "someone/else"},
        {"include": "*"},
        {"engine": "bubblewrap"},
        {"user": "root"},
        {"unprotect": "tests/"},
        {"accept": "old-failures"},
        {"image": "./Dockerfile"},
        {"instructions": "../notes.md"},
        {"instructions": "out.md"},
        {"instructions": ".env"},
        {"instructions": ".ssh/config"},
        {"checks_file": "keys.yaml"},
        {"checks_file": "../checks.yaml"},
        {"checks_file": "above.yaml"},
        {"checks_file": "mapped.yaml"},
        {"checks_file": "linked.yaml"},
    ],
    ids=str,
)
def test_what_widens_the_box_or_reads_the_host_needs_consent(folder, row):
    assert refusal(folder, row) == refusal(folder, {}, defaults=row) == "trust"
    assert checked(folder, row, trust=True)[0] == checked(folder, {}, defaults=row, trust=True)[0]


@pytest.mark.parametrize(
    "row",
    [
        {"setup": "auto", "check": "pytest -q", "max_turns": 40, "image": "python:3.13"},
        {"image": "someone/else", "env": {"CI": "1"}, "shell_init": ". venv/bin/activate", "network": "none"},
        {"instructions": "in.md", "checks_file": "inside.yaml", "plan": "plan.json"},
        {"repo": "../outer"},
    ],
    ids=str,
)
def test_an_ordinary_file_needs_none(folder, row):
    assert checked(folder, row)[1] == []


def test_what_the_user_gave_needs_none(folder):
    own = {"network": "open", "checks_file": str(folder / "above.yaml"), "generate": "true"}
    assert checked(folder, {"network": "open", "checks_file": "above.yaml"}, own)[0].network == "open"
    replaced, _ = checked(folder, {}, {"setup": "mine", "generate": "true"}, defaults={"setup": "theirs"})
    assert replaced.setup == ("mine",)
    jobs = JobList([{"repo": folder, "task": "t", "network": "open", "max_turns": 9}], {"plan": [], "max_turns": 1})
    assert (validate(jobs, BatchRules(), None, Deadline()).warnings, jobs.job(jobs.listed[0]).max_turns) == ([], 9)


@pytest.mark.parametrize("name", having(Trait.HOST))
def test_no_consent_lets_a_file_act_on_the_host_or_direct_keys(folder, name):
    assert refusal(folder, {name: "x"}, trust=True) == refusal(folder, {}, defaults={name: "x"}, trust=True) == name


def test_the_command_line_lists_all_that_needs_consent_and_starts_nothing(folder, tmp_path):
    (folder / "jobs.csv").write_text("id,instructions,checks_file\na,out.md,\nb,,above.yaml\n")
    command = ("batch", folder / "jobs.csv", "--repo", folder / "app", "--task", "t", "--generate", "true")
    refused = loopbox(*command, "--out", tmp_path / "out")
    assert refused.returncode == 2
    assert [name for name in ("out.md", str(tmp_path / "outer"), "--trust") if name not in refused.stderr] == []
    assert not (tmp_path / "out").exists()
    assert loopbox(*command, "--dry-run", "--trust").returncode == 0


@pytest.mark.parametrize("trust", [False, True])
def test_a_file_only_tightens_caps_and_guards(folder, trust):
    users = {**SERVER, "max_cost": "2", "prices": PAID, "protect": ["tests/"], "max_turns": 9, "read_only": True}
    loose = {"max_cost": 50, "prices": FREE, "protect": ["docs/", "!tests/"], "max_turns": 99, "read_only": False}
    job, warnings = checked(folder, loose, users, trust=trust)
    assert (job.max_cost, job.prices.output, job.max_turns, job.read_only) == (2, 2, 9, True)
    assert job.protect == ("docs/", "!tests/", "tests/")
    assert len(warnings) == len(loose)
    job, warnings = checked(folder, {"max_cost": 1, "max_turns": 3}, users)
    assert (job.max_cost, job.max_turns, warnings) == (1, 3, [])


def test_defaults_do_not_loosen_the_users_config(folder, monkeypatch):
    monkeypatch.setenv("LOOPBOX_MAX_TURNS", "9")
    assert checked(folder, {}, defaults={"max_turns": 99})[0].max_turns == 9


@pytest.mark.parametrize(("cap", "rules"), [({"max_cost": 1}, {}), ({}, {"max_total_cost": 1})])
def test_a_files_prices_measure_no_cap_of_the_users(folder, cap, rules):
    assert refusal(folder, {"prices": FREE}, {**SERVER, **cap}, **rules) == "prices"
    assert checked(folder, {"prices": PAID}, SERVER)[0].prices.output == 2


def test_another_provider_is_announced_and_gets_neither_headers_nor_prices(folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    users = {"model": "ollama/small", "prices": FREE, "extra_headers": {"X-Key": "k"}}
    job, [warning] = checked(folder, {"model": "openai/large"}, users)
    assert (job.prices, job.extra_headers, "openai/large" in warning) == (None, {}, True)
    job, [warning] = checked(folder, {"model": "openai/large"}, {**users, **SERVER})
    assert (job.base_url, job.extra_headers) == (SERVER["base_url"], {"X-Key": "k"})


@pytest.mark.parametrize(("cap", "rules"), [({"max_cost": 1}, {}), ({}, {"max_total_cost": 1})])
@pytest.mark.parametrize("ray", [None, "auto"])
def test_under_a_cap_every_model_needs_a_price_at_the_start(folder, cap, rules, ray):
    def escalating(to, **prices):
        return checked(folder, {}, {**SERVER, **cap, **prices}, escalate=to, ray=ray, **rules)

    for to, prices in [("claude-opus-4-1", {}), ("ollama/large", {"prices": PAID}), ("large", {"prices": FREE})]:
        with pytest.raises(InputError) as caught:
            escalating(to, **prices)
        assert caught.value.setting == "prices"
    assert escalating("large", prices=PAID)[1] == []
    free, _ = escalating("claude-opus-4-1", prices=FREE)
    assert BatchRules(escalate="claude-opus-4-1", **rules).escalated(free).prices is None, "the table's price counts"
