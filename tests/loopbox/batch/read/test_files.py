"""Batch files as people save them, and what is said about bad ones."""

import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.batch.read.jobs import JobList
from loopbox.batch.read.naming import file_names
from loopbox.batch.rules import BatchRules
from loopbox.batch.validation import validate
from tests.support.cli import loopbox

TASK = 'Fix "it", then; stop'
CSV = 'id,repo,task,max_turns\none,a,"Fix ""it"", then; stop",7\ntwo,b,Café,\n'
JSONL = "\n".join(
    map(
        json.dumps,
        [{"id": "one", "repo": "a", "task": TASK, "max_turns": 7}, {"id": "two", "repo": "b", "task": "Café"}],
    )
)
YAML = f"""defaults:
  task: Café
jobs:
  - id: one
    repo: a
    task: {TASK}
    max-turns: 7
  - {{id: two, repo: b}}
"""
TOML = f"""[defaults]
task = 'Café'
[[jobs]]
id = 'one'
repo = 'a'
task = '{TASK}'
max_turns = 7
[[jobs]]
id = 'two'
repo = 'b'
"""
SAME = {
    "plain.csv": CSV,
    "untold.txt": CSV,
    "semicolons.csv": 'sep=;\nid;repo;task;max_turns\none;a;"Fix ""it"", then; stop";7\ntwo;b;Café;\n;;;\n',
    "tabs.csv": 'id\trepo\ttask\tmax_turns\none\ta\tFix "it", then; stop\t7\ntwo\tb\tCafé\n',
    "titled.csv": "Task,,,\nMigration, week 3\n\n"
    + CSV.replace("id,repo,task,max_turns", " ID , Repo,TASK, Max Turns ,"),
    "commented.csv": '# a "note\n' + CSV.replace("two,", '\n# old,x,"y\n"# a, b",,\n,,,\ntwo,') + "\n\n",
    "aligned.csv": 'id , repo, task, max_turns\none, a   , "Fix ""it"", then; stop"  , 7\ntwo, b   , Café\n',
    "fenced.csv": f"```csv\n{CSV}```\n",
    "joined.csv": CSV.replace("two,", "id,repo,task,max_turns\ntwo,"),
    "notes.csv": CSV.replace("max_turns", "max_turns,x-owner").replace(",7", ",7,platform"),
    "array.jsonl": "[" + JSONL.replace("\n", ",\n") + "]",
    "jobs.jsonl": f"# jobs\n\n{JSONL}\n\n",
    "lines.json": JSONL,
    "list.json": "[" + JSONL.replace("\n", ",\n") + "]",
    "jobs.yaml": YAML,
    "yaml": YAML,
    "jobs.toml": TOML,
    "toml": TOML,
}


@pytest.fixture
def read(tmp_path):
    for name in ("a", "b", "x/a", "repo"):
        (tmp_path / name).mkdir(parents=True)

    def read(name, content, config=None, **flags):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        jobs = JobList(tmp_path / name, flags, config)
        validate(jobs, BatchRules(trust=True), None, Deadline(), dry=True)
        return {listed.id: jobs.job(listed) for listed in jobs.listed}

    return read


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
@pytest.mark.filterwarnings("ignore::UnicodeWarning")
def test_every_way_to_save_the_jobs_reads_the_same(read, tmp_path, name, encoding, end):
    jobs = read(name, SAME[name].replace("\n", end).encode(encoding))
    assert [(id, job.repo, job.task, job.max_turns) for id, job in jobs.items()] == [
        ("one", str(tmp_path / "a"), TASK, 7),
        ("two", str(tmp_path / "b"), "Café", 100),
    ]


@pytest.mark.parametrize("name", ["repos.txt", "repos", "repos.csv"])
def test_a_plain_list(read, name):
    jobs = read(name, '# ours\n\n a/  # first\n"b"\nhttps://u:token@git.invalid/org/c.git\n', task="t")
    assert list(jobs) == ["a", "b", "c"]


def test_a_folder_called_repo_is_no_heading(read):
    assert list(read("repos.txt", "repo\na\n", task="t")) == ["repo", "a"]
    assert list(read("repos.csv", "repo\na\n", task="t")) == ["a"]


@pytest.mark.parametrize("first", ["jobs.web", "defaults.d", "x-ray.app", "jobs=old", "[old] api", "---", "{{name}}"])
def test_a_plain_list_may_open_with_any_folder(read, tmp_path, first):
    (tmp_path / first).mkdir()
    assert list(read("repos.txt", f"{first}\na\n", task="t")) == [first, "a"]


def test_a_plain_list_and_a_document_are_told_apart_without_the_folder(tmp_path):
    for text, repos in [
        ("jobs.web\n", [str(tmp_path / "jobs.web")]),
        ("x-old:2\n", [str(tmp_path / "x-old:2")]),
        ('defaults.task = "t"\njobs = ["a"]', [str(tmp_path / "a")]),
    ]:
        (tmp_path / "repos").write_text(text)
        assert [listed.own["repo"] for listed in JobList(tmp_path / "repos", {}).listed] == repos


@pytest.mark.parametrize(
    ("table", "tasks"),
    [
        ("task,repo\n#12 crashes on empty input,a\n# a note\nplain,b\n", ["#12 crashes on empty input", "plain"]),
        ("task\n#12 crashes\n# a note\n", ["#12 crashes"]),
        ('task\n"#include fails"\n', ["#include fails"]),
        ('task,repo\n"#12 fails, at times",\n"# a note, quoted",\n', ["#12 fails, at times"]),
        ('task,repo\n"# Title\n\nText",\n', ["# Title\n\nText"]),
        ("x-ticket,task\n#12,t\n", ["t"]),
        ("repo,task\n#2-old,gone\na,t\n", ["t"]),
    ],
)
def test_a_row_may_open_with_a_tickets_number(read, tmp_path, table, tasks):
    assert [job.task for job in read("jobs.csv", table, repo=str(tmp_path / "a")).values()] == tasks


def test_a_comment_that_could_be_a_job_is_named(tmp_path):
    (tmp_path / "jobs.csv").write_text("task,repo\n# a note\n#include fails,.\nt,.\n")
    jobs = JobList(tmp_path / "jobs.csv", {"plan": []})
    [warning] = validate(jobs, BatchRules(), None, Deadline()).warnings
    assert (jobs.passed_over, "line 3" in warning) == ([3], True)


def test_cells_hold_lists_and_mappings(read):
    table = 'id;repo;check;check;env;cpus;plan\n#12;a;[ -f x ];"one\ntwo";K=V;0,5;[{"tool": "done"}]\n'
    job = read("jobs.csv", table, task="t")["#12"]
    assert (job.check, job.env, job.cpus) == (("[ -f x ]", "one", "two"), {"K": "V"}, 0.5)
    assert job.plan == ({"tool": "done"},)


def test_a_job_beats_flags_which_beat_defaults_which_beat_config(read, tmp_path):
    (tmp_path / "config.toml").write_text("check = '1'\nbuild = '1'\neffort = '1'\nshell_init = '1'\n")
    text = "defaults: {task: t, check: 2, build: 2, effort: 2}\njobs: [{repo: a, check: 4}]"
    job = read("jobs.yaml", text, tmp_path / "config.toml", check="3", build="3")["a"]
    assert (job.check, job.build, job.effort, job.shell_init) == (("4",), "3", "2", "1")


def test_ids_tell_like_jobs_apart_in_any_order(read):
    rows = ["a,one", "x/a,one", "b,one", "b,two"]
    forward, backward = (read("jobs.csv", "\n".join(["repo,task", *order])) for order in (rows, rows[::-1]))
    assert forward == backward
    assert re.fullmatch(r"a x/a b-\w+ b-\w+", " ".join(forward))


@given(st.lists(st.text(min_size=1) | st.sampled_from(["a", "A", "..", "../a", "-a", "x" * 400]), unique=True))
def test_file_names_are_safe_and_apart_on_any_disk(ids):
    names = file_names(ids)
    assert len({name.lower() for name in names}) == len(ids)
    assert all(re.fullmatch(r"\w[\w.+~-]{0,99}", name, re.ASCII) for name in names)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("j.csv", "repo,tsak\na,t\n", "line 1: `tsak` is not a known key. Did you mean `task`"),
        ("j.csv", 'repo,task,max_turns\na,"t\nu",1\nb,t,many\n', "line 4: `max_turns`: should be a valid integer"),
        ("j.csv", "repo,task\na,Fix it, now\n", "line 2: cell 3 is under no heading"),
        ("j.csv", 'repo,task\na,"open\nb,t\n', "line 2: a quoted cell does not end"),
        ("j.csv", "repo;task;token_budget\na;t;100.000\n", "line 2: `token_budget`: 100.000 may mean thousands"),
        ("j.csv", "a,t\nb,t\n", "line 1: the table needs a first row"),
        ("j.csv", "repo,task,task\n", "two columns `task`"),
        ("j.csv", "repo,task\n,t\n", "line 2: the job has no `repo`"),
        ("j.csv", "repo,task\n", "has no jobs"),
        ("j.csv", "id,repo,task\n1,a,t\n1,b,t\n", "line 3: the id `1` is that of line 2"),
        ("j.csv", "repo,task\nno,t\na,t\nnor,t\n", "(?s)line 2: There is no folder.*line 4: There is no folder"),
        ("j.txt", "a\nb\na\n", "line 3: this is the same job as line 1"),
        ("j.txt", "a\n", "line 1: the job has no `task`"),
        ("j.txt", "", "has no jobs"),
        ("j.txt", b"PK\x03\x04\x14\0\0\0", "not a text file"),
        ("j.jsonl", '{"repo": "a", "task": "t"}\n{"repo": "b",\n', "line 2: this is not valid JSON: column"),
        ("j.jsonl", '{"repo": "a", "repo": "b"}\n', "line 1: .*given twice"),
        ("j.jsonl", "\n17\n", "line 2: a job should be"),
        ("j.jsonl", '{"id": [], "repo": "a"}', "line 1: `id` should be text"),
        ("j.jsonl", '{"repo": "a", "task": "t", "plan": [3]}', "line 1: The plan, call 1"),
        (
            "j.jsonl",
            '{"repo": "a", "task": "t", "checks_file": "no.yaml"}',
            "line 1: The checks file .* does not exist",
        ),
        ("j.jsonl", '{"repo": "a", "task": "t", "ref": "v1"}', "line 1: --ref needs a git repository"),
        ("j.jsonl", '{"repo": "a", "task": "t", "image": "./Dockerfile"}', "line 1: There is no Dockerfile"),
        ("j.jsonl", '{"a": ' * 60 + "1" + "}" * 60, "line 1: .*nested deeper than 50"),
        (
            "j.jsonl",
            '{"repo": "a", "task": "t", "check": "x"}\n{"repo": "b", "task": "t", "check": " "}',
            "line 2: `check` is empty",
        ),
        ("j.yaml", "task: t\njobs: [a]\n", "line 1: .*go under `defaults`"),
        ("j.yaml", "jobs:\n- a\n- repo: b\n  memroy: 1g\n", "line 3: `memroy` is not a known key"),
        ("j.yaml", "jobs: [a]\ndefaults:\n  max_turns: 0\n", "line 2, `defaults`: `max_turns`"),
        ("j.yaml", "jobs: a\n", "`jobs` should be a list"),
        ("j.toml", "[[jobs]]\nrepo='a'\ntask='t'\n\n[[jobs]]\nrepo='b'\n", "line 5: the job has no `task`"),
    ],
)
def test_an_error_names_its_line(read, name, content, said):
    with pytest.raises(InputError, match=said):
        read(name, content)


def test_the_limits_name_what_raises_them(read, monkeypatch):
    with pytest.raises(InputError, match=r"more than 100,000 jobs.*LOOPBOX_MAX_JOBS"):
        read("repos.txt", "a\n" * 100_001)
    doubling = "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
    with pytest.raises(InputError, match="LOOPBOX_MAX_FILE_SIZE"):
        read("jobs.yaml", f"x-0: &a0 [a]\n{doubling}jobs: *a39")
    monkeypatch.setenv("LOOPBOX_MAX_JOBS", "1")
    with pytest.raises(InputError, match="more than 1 jobs"):
        read("repos.txt", "a\nb\n")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    st.sampled_from(list(SAME)),
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 4), st.text('"\n\t ,;:#{}[]-=&*\\0a\ufeff', max_size=3)),
        max_size=4,
    ),
)
def test_a_mangled_file_reads_or_is_refused(read, name, edits):
    text = SAME[name]
    for place, length, new in edits:
        text = text[:place] + new + text[place + length :]
    try:
        jobs = read(name, text)
    except InputError as error:
        jobs = name in str(error)
    assert jobs


def test_a_dry_run_lists_the_jobs_without_a_key_and_writes_nothing(tmp_path):
    urls = [f"https://me:token@git.invalid/org/r{number}" for number in range(200)]
    (tmp_path / "repos.txt").write_text("\n".join(urls))
    command = ("batch", tmp_path / "repos.txt", "--out", tmp_path / "out", "--task", "Fix \x1b[2Jit", "--dry-run")
    done = loopbox(*command)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 200)
    assert "ANTHROPIC_API_KEY" in done.stderr
    assert not re.search("token|\x1b", done.stdout)
    assert json.loads(loopbox(*command, "--json").stdout)[-1]["job"] == "r199"
    refused = loopbox(*command[:-1])
    assert (refused.returncode, "ANTHROPIC_API_KEY" in refused.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
