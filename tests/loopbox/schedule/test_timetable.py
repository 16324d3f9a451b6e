import json
from datetime import datetime

import pytest

from loopbox.base.errors import InputError
from loopbox.schedule.cron import next_time, parse_time
from loopbox.schedule.environment import check_under_cron, read_env_file
from loopbox.schedule.timetable import read_timetable

FIELDS = {"cron": "0 3 * * *", "task": "Fix", "max-turns": 7}
SPELLINGS = {
    "list.yaml": "jobs:\n  - name: a\n    cron: 0 3 * * *\n    task: Fix\n    max-turns: 7\n",
    "bare.yaml": "\ufeff- name: a\r\n  cron: 0 3 * * *\r\n  task: Fix\r\n  paused: no\r\n  max-turns: 7\r\n",
    "named.yaml": "jobs:\n  a:\n    cron: 0 3 * * *\n    task: Fix\n    max-turns: 7\n",
    "defaults.yaml": "defaults:\n  task: Other\n  max_turns: 7\njobs:\n  a: {cron: 0 3 * * *, task: Fix}\n",
    "list.toml": '[[jobs]]\nname = "a"\ncron = "0 3 * * *"\ntask = "Fix"\nmax-turns = 7\n',
    "named.toml": '[jobs.a]\ncron = "0 3 * * *"\ntask = "Fix"\nmax-turns = 7\n',
    "list.json": json.dumps({"jobs": [{"name": "a", **FIELDS}]}, indent=2),
    "named.json": json.dumps({"jobs": {"a": FIELDS}}, indent=2),
}


def read(path, text):
    path.write_text(text)
    return read_timetable(path, check_under_cron)


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_job(tmp_path, name):
    [found] = read(tmp_path / name, SPELLINGS[name])
    job = found.job()
    assert (found.name, found.cron, found.paused) == ("a", "0 3 * * *", False)
    assert (job.task, job.max_turns, job.repo) == ("Fix", 7, str(tmp_path))


@pytest.mark.parametrize("name", [name for name in SPELLINGS if name != "defaults.yaml"])
def test_a_fault_has_its_own_line_in_every_spelling(tmp_path, name):
    text = SPELLINGS[name]
    line = text[: text.index("7")].count("\n") + 1
    with pytest.raises(InputError, match=rf"line {line}, job a: `max_turns`"):
        read(tmp_path / name, text.replace("7", "0"))


def test_request_fields_keep_their_types(tmp_path):
    text = SPELLINGS["list.yaml"] + '    extra_body: {user: "12345", think: False}\n'
    assert read(tmp_path / "jobs.yaml", text)[0].job().extra_body == {"user": "12345", "think": False}


def test_all_faults_are_reported_together(tmp_path):
    text = """\
defaults: {task: Fix, cron: "@daily"}
jobs:
  - name: fine
  - name: time
    cron: 61 * * * *
  - name: key
    puased: true
  - name: FINE
  - name: ../up
  - task: Nameless
  - name: place
    repo: missing
  - name: address
    base_url: nonsense
  - name: maybe
    paused: perhaps
  - just words
"""
    with pytest.raises(InputError) as caught:
        read(tmp_path / "jobs.yaml", text)
    expected = {5: "`cron`", 7: "`paused`", 8: "`name`", 9: "`name`", 10: "`name", 11: str(tmp_path / "missing")}
    expected |= {14: "--base-url", 16: "`paused`", 17: "`task"}
    for fault, (line, named) in zip(str(caught.value).split("\n"), expected.items(), strict=True):
        assert f"line {line}" in fault
        assert named in fault


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "has no `jobs`"), ("# none\njob: []", "line 2: .* Did you mean `jobs`"), ("jobs:\n- cron: */5", "line 2")],
)
def test_a_file_without_jobs_is_not_taken_for_an_empty_schedule(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path / "jobs.yaml", text)


@pytest.mark.parametrize(
    "time",
    ["* * * *", "* * * * * *", "@reboot", "0 0 31 2 *", "0 0 L * *", "5/2 * * * *", "*/0 * * * *", "* * * * *\nls", 5],
)
def test_a_time_that_cron_would_misread_is_refused(time):
    with pytest.raises(InputError) as caught:
        parse_time(time)
    assert caught.value.setting == "cron"


def test_next_times():
    friday = datetime(2027, 1, 1, 12)
    assert next_time(parse_time(" 30  3 * * MON-fri"), friday) == datetime(2027, 1, 4, 3, 30)
    assert next_time(parse_time("@hourly"), friday) == datetime(2027, 1, 1, 13)
    assert next_time(parse_time("0 0 29 2 *"), friday) == datetime(2028, 2, 29)


def test_an_env_file_reads_as_people_write_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/h")
    path = tmp_path / "env"
    path.write_text("\ufeff# keys\r\nexport A=a$b#c # note\r\n\r\nB = 'x $HOME'\r\nPATH=\"${HOME}/bin\"\r\nE=\r\n")
    assert read_env_file(path) == {"A": "a$b#c", "B": "x $HOME", "PATH": "/h/bin", "E": ""}
    path.write_text("A=1\nsk-a-key-on-its-own\n")
    with pytest.raises(InputError, match="line 2") as caught:
        read_env_file(path)
    assert "sk-" not in str(caught.value)
