import pytest

from loopbox.base.errors import InputError
from loopbox.checks.spec import Check, hidden_paths, load_checks
from tests.support.repos import write_files

FILES = {
    "c.yaml": "checks:\n  - id: 1.5\n    cmd: [test, 007]\n    cwd: ./a/\n    expect_rc: 1\n    timeout: 2m\n",
    "c.toml": '[[checks]]\nid = 1.5\ncmd = ["test", "007"]\ncwd = "a"\nexpect_rc = 1\ntimeout = 120\n',
    "c.json": '{"checks": [{"id": "1.5", "cmd": ["test", "007"], "cwd": "a", "expect_rc": 1, "timeout": 120}]}',
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_check(tmp_path, name):
    checks = load_checks(["true", "true"], write_files(tmp_path, FILES) / name, 7)
    assert checks == (
        Check(id="1.5", cmd=("test", "007"), cwd="a", expect_rc=1, timeout=120),
        Check(id="true", cmd="true", timeout=7),
    )
    assert hidden_paths(checks, tmp_path / name) == ()


def test_long_commands_get_ids_of_their_own():
    checks = load_checks(["x" * 200 + "a", "x" * 200 + "b"], None, 1)
    assert len({check.id for check in checks}) == 2


def test_hidden_files(tmp_path):
    text = "- cmd: pytest secret\n  files: [h, '*.txt', ../tests/t.py, {source: h/a.py, target: deep/b.py}]"
    write_files(tmp_path, {"ci/c.yaml": text, "ci/h/a.py": "", "ci/d.txt": "", "tests/t.py": ""})
    (check,) = load_checks([], tmp_path / "ci/c.yaml", 1)
    assert check.id == "hidden"
    assert [file.target for file in check.files] == ["h", "d.txt", "tests/t.py", "deep/b.py"]
    assert Check.model_validate_json(check.model_dump_json()) == check
    names = ("ci/h", "ci/d.txt", "tests/t.py", "ci/h/a.py", "ci/c.yaml")
    assert hidden_paths([check], tmp_path / "ci/c.yaml") == tuple(tmp_path / name for name in names)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "has no checks"),
        ("checks: []", "has no checks"),
        ("check: [a]", "Did you mean `checks`"),
        ("- {id: a, cmd: x}\n- {id: a, cmd: y}", "line 2: the id `a` is already used"),
        ("- {id: a}", "line 1: `cmd` is missing"),
        ("- {cmd: x, timout: 1}", "Did you mean `timeout`"),
        ("- {cmd: ' '}", "`cmd`: should not be empty"),
        ("- {cmd: []}", "`cmd`: should not be empty"),
        ("- cmd: [ -f x ]", "put it in quotes"),
        ('- {cmd: "a\\0"}', "without NUL"),
        ('[{"cmd": "x", "expect_rc": true}]', "check 1: `expect_rc` takes no true or false"),
        ("- {cmd: x, timeout: 0}", "`timeout`"),
        ("- {cmd: x, expect_rc: 256}", "`expect_rc`"),
        ("- {cmd: x, cwd: a/../..}", "inside the repository"),
        ("- {cmd: x, files: [gone]}", "there is no file or folder"),
        ("- {cmd: x, files: [/a]}", "should be relative"),
        ("- {cmd: x, files: [..]}", "inside the repository"),
        ("- {cmd: x, files: [{source: c, target: .git/config}]}", "inside the repository"),
        ("- {cmd: x, files: [[a]]}", "should list paths"),
        ("- [a]", "should be a mapping"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, fault):
    with pytest.raises(InputError, match=fault):
        load_checks([], write_files(tmp_path, {"c": text}) / "c", 1)


def test_an_empty_command_is_refused():
    with pytest.raises(InputError, match=r"--check '': .*should not be empty"):
        load_checks([""], None, 1)
