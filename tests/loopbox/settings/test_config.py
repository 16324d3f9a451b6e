import json

import pytest

from loopbox.base.errors import InputError
from loopbox.settings.config import changed, load_job, make_job
from loopbox.settings.mcp import read_servers
from loopbox.settings.stored import key_names, storable, with_keys
from tests.support.repos import write_files


def test_flags_over_variables_over_a_named_file_over_the_users_own(home, tmp_path, monkeypatch):
    write_files(home, {"config/loopbox/config.toml": "max_turns = 1\nstall_limit = 1\nmax_repeats = 1\nmax_iters = 1"})
    write_files(tmp_path, {"named.yaml": "stall-limit: 2\nmax_repeats: 2\nmax_iters: 2\ngate: off"})
    monkeypatch.setenv("LOOPBOX_MAX_REPEATS", "3")
    monkeypatch.setenv("LOOPBOX_MAX_ITERS", "3")
    job = load_job({"max_iters": "4"}, tmp_path / "named.yaml")
    assert (job.max_turns, job.stall_limit, job.max_repeats, job.max_iters, job.gate) == (1, 2, 3, 4, "off")


def test_a_later_layer_adds_to_hooks_and_variables(home, tmp_path):
    write_files(home, {"config/loopbox/config.toml": 'env = ["A=1"]\nhooks.before_tool = "guard"'})
    write_files(tmp_path, {"named.toml": 'hooks.stop = [{cmd = "./no"}]'})
    job = load_job({"env": ["B=2"]}, tmp_path / "named.toml")
    assert (job.env, job.hooks.before_tool[0].cmd, job.hooks.stop[0].cwd) == ({"A": "1", "B": "2"}, "guard", tmp_path)


def test_nothing_comes_from_the_current_folder(tmp_path, monkeypatch):
    files = {".env": "LOOPBOX_MAX_TURNS=1", "loopbox.toml": "max_turns = 1", "config.toml": "max_turns = 1", "node": ""}
    monkeypatch.chdir(write_files(tmp_path, files))
    job = load_job({"image": "node"})
    assert (job.max_turns, job.image, job.repo) == (100, "node", str(tmp_path))


def test_paths_are_relative_to_their_file(tmp_path):
    config = '{"repo": "../r", "plan": "p.json", "image": "Dockerfile", "hooks": {"stop": "./no"}, "task": 7}'
    folder = write_files(tmp_path / "job", {"job.json": config, "Dockerfile": ""})
    job = load_job({}, folder / "job.json")
    assert (job.repo, job.plan, job.image) == (str(tmp_path / "r"), folder / "p.json", str(folder / "Dockerfile"))
    assert (job.hooks.stop[0].cwd, job.task) == (folder, "7")
    assert load_job({"model": "m"}, folder / "job.json").plan is None


def test_values_as_people_write_them():
    job = load_job({"memory": "1.5 GiB", "max_seconds": "5m", "checks": "pytest", "env": ["A=b=c"]})
    assert (job.memory, job.max_seconds, job.check, job.env) == (3 * 2**29, 300, ("pytest",), {"A": "b=c"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_turn = 3", "Did you mean `max_turns`"),
        ("max_turns = 0", "max_turns"),
        ("max_turns = true", "max_turns"),
        ("max_seconds = nan", "max_seconds"),
        ('memory = "lots"', "such as 512m"),
        ('env = ["A"]', "NAME=VALUE"),
        ('secret = ["A=hunter2"]', "only the name"),
        ('[hooks]\nstop = "x"\nmodel = "m"', "`model` does not belong inside `hooks`"),
        ('[hooks]\nzzz = "x"', "The keys are after_tool, before_tool, stop, timeout"),
        ('[hooks]\nbefore = "x"', "Did you mean `before_tool`"),
        ("max_turns = ", "line 1"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, words):
    with pytest.raises(InputError, match=words) as caught:
        load_job({}, write_files(tmp_path, {"job.toml": text + "\n"}) / "job.toml")
    assert "job.toml" in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_what_is_stored_holds_no_credentials():
    job = load_job({"repo": "https://me:hunter2@example.invalid/r.git", "extra_headers": {"X-Key": "hunter2"}})
    assert "hunter2" not in str(storable(job))


def test_what_a_run_does_not_store_comes_back_from_the_users_settings():
    users = {"base_url": "http://127.0.0.1:1/v1?api-key=hunter2", "extra_headers": {"X-Key": "hunter2"}}
    stored = storable(load_job(users))
    assert "hunter2" not in str(stored)
    had = key_names(load_job(users))
    assert "hunter2" not in str(had)
    assert users.items() <= with_keys(stored, had, users).items()
    other = {"base_url": "http://127.0.0.1:2/v1?api-key=other"}
    assert with_keys(stored, had, other)["base_url"] == stored["base_url"]


S1, S2 = {"model": "m", "base_url": "http://127.0.0.1:1/v1"}, {"model": "m", "base_url": "http://127.0.0.1:2/v1"}


@pytest.mark.parametrize(
    ("stored", "had", "users", "back"),
    [
        (S1, ["a"], S1, ["A"]),
        (S1, [], S1, []),
        (S2, ["A"], S1, []),
        (S2, ["A"], {}, ["A"]),
        (S2, ["A"], {"model": "anthropic/m"}, []),
        ({"model": "ollama/m"}, ["A"], {}, ["A"]),
        (S1, None, S1, ["A", "B"]),
        (S1, None, {}, ["A", "B"]),
        (S2, None, S1, []),
        ({"model": "ollama/m"}, None, S1, []),
        ({"model": "ollama/m"}, None, {}, []),
    ],
)
def test_a_run_gets_back_only_headers_that_it_had_and_that_are_for_its_server(stored, had, users, back):
    names = None if had is None else {"extra_headers": tuple(had)}
    options = with_keys(stored, names, {**users, "extra_headers": {"A": "1", "B": "2"}})
    assert list(options.get("extra_headers", ())) == back


@pytest.mark.parametrize(
    ("text", "holds"), [('extra_headers.X-Key = "k"', "yes"), ('env.TOKEN = "k"', "maybe"), ("max_turns = 3", "no")]
)
def test_a_job_knows_whether_its_config_file_holds_a_key(tmp_path, text, holds):
    path = write_files(tmp_path, {"job.toml": text}) / "job.toml"
    assert load_job({}, path).config_files == ((path, holds),)


@pytest.mark.parametrize("name", ["task", "check", "generate", "setup", "build", "shell_init", "env"])
def test_an_argument_that_is_not_utf_8_is_refused_unless_it_names_a_file(name):
    text = "A=Исправь".encode("cp1251").decode(errors="surrogateescape")
    with pytest.raises(InputError) as caught:
        load_job({name: text})
    assert (caught.value.setting, load_job({"protect": text}).protect) == (name, (text,))


def test_a_model_of_another_provider_gets_nothing_meant_for_the_old_server():
    server = {"base_url": "http://127.0.0.1:1/v1", "context_window": 4096, "prices": {"input": 0, "output": 0}}
    old = {"model": "small", "max_turns": 3, **server}
    assert changed(old, {"model": "anthropic/big"}) == {"model": "anthropic/big", "max_turns": 3}
    assert changed(old, {"model": "large"}) == {**old, "model": "large"}


@pytest.mark.parametrize(
    ("name", "limit", "make"),
    [
        ("toolchain", 50, lambda n: [f"tool{i}" for i in range(n)]),
        ("gateway_allow", 50, lambda n: ["field"] * n),
        ("mount", 50, lambda n: [f"a:/mnt/{i}" for i in range(n)]),
        ("agent", 20_000, lambda n: "x" * n),
        ("agents", 50, lambda n: {str(i): {"command": "x"} for i in range(n)}),
        ("agents", 20_000, lambda n: {"a": {"command": "x" * n}}),
        ("agents", 50, lambda n: {"a": {"command": "x", "packages": ["a==1"] * n}}),
        ("agents", 50, lambda n: {"a": {"command": "x", "leaves": ["a"] * n}}),
        ("service", 8, lambda n: [{"name": f"s{i}", "image": "x"} for i in range(n)]),
        ("service", 50, lambda n: [{"name": "s", "image": "x", "ports": [1] * n}]),
    ],
)
def test_a_setting_is_taken_up_to_its_limit(name, limit, make):
    assert getattr(make_job({name: make(limit)}), name)
    with pytest.raises(InputError, match=f"at most {limit:,} ") as caught:
        make_job({name: make(limit + 1)})
    assert caught.value.setting == name


def test_an_mcp_file_is_taken_up_to_its_limit(tmp_path):
    def read(count):
        servers = {"mcpServers": {str(n): {"command": "x"} for n in range(count)}}
        return read_servers(write_files(tmp_path, {"mcp.json": json.dumps(servers)}) / "mcp.json")

    assert len(read(20)) == 20
    with pytest.raises(InputError, match="at most 20 "):
        read(21)
