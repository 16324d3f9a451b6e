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
        validate(jobs, BatchRules(), None, Deadline(), dry=True)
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
        ("two", str(tmp_path / "b"), "Café", 25),
    ]


@pytest.mark.parametrize("name", ["repos.txt", "repos", "repos.csv"])
def test_a_plain_list(read, name):
    jobs = read(name, '# ours\n\n a/  # first\n"b"\nhttps://u:token@git.invalid/org/c.git\n', task="t")
    assert list(jobs) == ["a", "b", "c"]


def test_a_folder_called_repo_is_no_heading(read):
    assert list(read("repos.txt", "repo\na\n", task="t")) == ["repo", "a"]
    assert list(read("repos.csv", "repo\na\n", task="t")) == ["a"]


def test_cells_hold_lists_and_mappings(read):
    table = 'id;repo;check;check;env;cpus;plan\n#12;a;[ -f x ];"one\ntwo";K=V;0,5;[{"tool": "done"}]\n'
    job = read("jobs.csv", table, task="t")["#12"]
    assert (job.check, job.env, job.cpus) == (("[ -f x ]", "one", "two"), {"K": "V"}, 0.5)
    assert job.plan == ({"tool": "done"},)


def test_a_job_beats_flags_which_beat_defaults_which_beat_config(read, tmp_path):
    (tmp_path / "config.toml").write_text("max_turns = 1\npids = 21\nmax_repeats = 1\nstall_limit = 1\n")
    text = "defaults: {task: t, max_turns: 2, pids: 22, max_repeats: 2}\njobs: [{repo: a, max_turns: 4}]"
    job = read("jobs.yaml", text, tmp_path / "config.toml", max_turns=3, pids=23)["a"]
    assert (job.max_turns, job.pids, job.max_repeats, job.stall_limit) == (4, 23, 2, 1)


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


@pytest.mark.parametrize(
    "name", ["hooks", "on_green", "secret", "secrets", "base-url", "extra_headers", "host_settings"]
)
@pytest.mark.parametrize("shape", ["jobs: [{repo: a, NAME: x}]", "defaults: {NAME: x}\njobs: [a]"])
def test_a_file_may_not_act_on_the_host_or_direct_keys(read, name, shape):
    with pytest.raises(InputError, match="a batch file may not set"):
        read("jobs.yaml", shape.replace("NAME", name), task="t")


def test_what_a_file_widens_is_said(tmp_path):
    (tmp_path / "batch").mkdir()
    (tmp_path / "notes.md").write_text("private")
    text = "defaults: {network: open}\njobs: [{id: nosy, repo: .., instructions: ../notes.md}]"
    (tmp_path / "batch/jobs.yaml").write_text(text)
    jobs = JobList(tmp_path / "batch/jobs.yaml", {"task": "t", "generate": "true"})
    assert validate(jobs, BatchRules(), None, Deadline()).warnings == [
        "The file sets `network` for all jobs: open",
        f"The file sets `instructions` for 1 job, such as nosy: {tmp_path / 'notes.md'}",
    ]


def test_the_limits_name_what_raises_them(read, monkeypatch):
    with pytest.raises(InputError, match=r"more than 100,000 jobs.*LOOPBOX_MAX_JOBS"):
        read("repos.txt", "a\n" * 100_001)
    doubling = "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
    with pytest.raises(InputError, match="LOOPBOX_MAX_FILE_SIZE"):
        read("jobs.yaml", f"x-0: &a0 [a]\n{doubling}jobs: *a39")
    monkeypatch.setenv("LOOPBOX_MAX_JOBS", "1")
    with pytest.raises(InputError, match="more than 1 jobs"):
        read("repos.txt", "a\nb\n")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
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
    urls = [f"https://me:token@git.invalid/org/r{number}" for number in range(2000)]
    (tmp_path / "repos.txt").write_text("\n".join(urls))
    command = ("batch", tmp_path / "repos.txt", "--out", tmp_path / "out", "--task", "Fix \x1b[2Jit", "--dry-run")
    done = loopbox(*command)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 2000)
    assert "ANTHROPIC_API_KEY" in done.stderr
    assert not re.search("token|\x1b", done.stdout)
    assert json.loads(loopbox(*command, "--json").stdout)[-1]["job"] == "r1999"
    refused = loopbox(*command[:-1])
    assert (refused.returncode, "ANTHROPIC_API_KEY" in refused.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
