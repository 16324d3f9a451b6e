"""The user's unpushed text stays out of what is published."""

import json

import pytest

from loopbox.publish.private_text import passages
from tests.loopbox.ops.stored import stored_run
from tests.loopbox.report.records import cli
from tests.support.repos import git, make_repo, write_files

PUBLIC = "from package.module import helper"
PLAN, KEY = "We buy the other company in March", "a81Kd93jfLq02mZx7"


@pytest.fixture
def clone(tmp_path):
    make_repo(tmp_path / "seed", {"app.py": "pass\n", "lib.py": f"{PUBLIC}\n"})
    git(tmp_path, "clone", "-q", "seed", "clone")
    return write_files(tmp_path / "clone", {"notes": f"- {PLAN}.\nkey={KEY}\n{PUBLIC}\nreturn None\n"})


def problem(run, *flags):
    done = cli("publish", run.path, "--branch", "fix", "--push-only", "--dry-run", "--json", *flags)
    return json.loads(done.stdout)[0]["problem"]


@pytest.mark.parametrize("line", [f"# {PLAN}", f'NEWS = "{PLAN}"', f"login({KEY})"])
def test_a_quotation_is_held_back_until_its_file_is_allowed(clone, line):
    run = stored_run(clone, {"app.py": f"{line}\n".encode()})
    assert "notes" in problem(run, "--repair")
    assert problem(run, "--allow", "notes") is None


def test_what_is_short_or_on_the_remote_already_is_not_private(clone):
    assert problem(stored_run(clone, {"app.py": f"{PUBLIC}\nreturn None\n".encode()})) is None


def test_an_unpushed_commit_is_private_too(clone):
    git(write_files(clone, {"lib.py": f"{PUBLIC}\n# Nobody has seen this line of mine\n"}), "commit", "-qam", "Mine")
    assert "lib.py" in problem(stored_run(clone, {"new.py": b"# Nobody has seen this line of mine\n"}))


def test_passages():
    text = b"short\r\n  // A sentence that is long enough.\r\nx = 'AnOrdinaryLongIdentifier'[:5] + 0123456789abcdef\n"
    assert set(passages(text)) == {b"A sentence that is long enough", b"AnOrdinaryLongIdentifier", b"0123456789abcdef"}
