import pytest

from loopbox.base.errors import InputError
from loopbox.settings.config import changed, load_job, storable, with_keys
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
    assert (job.max_turns, job.image, job.repo) == (25, "node", str(tmp_path))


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
    assert users.items() <= with_keys(stored, users).items()
    assert with_keys(stored, {"base_url": "http://127.0.0.1:2/v1?api-key=other"})["base_url"] == stored["base_url"]


def test_a_config_file_that_holds_a_key_is_private(tmp_path):
    write_files(tmp_path, {"key.toml": 'extra_headers.X-Key = "hunter2"', "plain.toml": "max_turns = 3"})
    assert load_job({}, tmp_path / "key.toml").private_files == (tmp_path / "key.toml",)
    assert load_job({}, tmp_path / "plain.toml").private_files == ()


def test_a_model_of_another_provider_gets_nothing_meant_for_the_old_server():
    server = {"base_url": "http://127.0.0.1:1/v1", "context_window": 4096, "prices": {"input": 0, "output": 0}}
    old = {"model": "small", "max_turns": 3, **server}
    assert changed(old, {"model": "anthropic/big"}) == {"model": "anthropic/big", "max_turns": 3}
    assert changed(old, {"model": "large"}) == {**old, "model": "large"}
