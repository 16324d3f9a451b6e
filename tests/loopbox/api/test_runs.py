import pytest

import loopbox
from tests.support.repos import git
from tests.support.runs import CHECK, DONE, FIX, call, results, sh

pytestmark = pytest.mark.usefixtures("image")


def test_a_tool_of_the_users(broken):
    @loopbox.tool
    def lookup(ticket: int) -> dict:
        """Read a ticket."""
        return {"ticket": {2: 5, 5: 2}[ticket]}

    plan = [call("lookup", ticket="2"), call("lookup", ticket=0)]
    receipt = loopbox.run("Go", repo=broken, plan=plan, tools=[lookup])
    assert results(receipt.dir) == ['{"ticket": 5}', "KeyError: 0"]
    assert lookup(5) == {"ticket": 2}


def test_a_secret_is_in_the_box_and_nowhere_else(broken, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-value")
    plan = [sh('echo "$TOKEN ${#TOKEN} $PLAIN"; touch "$TOKEN.pyc"'), DONE, FIX, DONE]
    receipt = loopbox.run(
        "Use s3cret-value", repo=broken, plan=plan, secret="TOKEN", env={"PLAIN": 1}, check=f"echo $TOKEN; {CHECK}"
    )
    assert "*** 12 1" in results(receipt.dir)[0]
    assert not [path for path in receipt.dir.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_the_gate_blocks_when_nobody_is_there(broken):
    receipt = loopbox.run("Go", repo=broken, plan=[FIX, sh("git reset --hard")])
    assert (results(receipt.dir)[1][:7], receipt.files_changed) == ("BLOCKED", ["state.txt"])


def test_shell_init_is_for_commands_and_not_for_the_file_tools(broken):
    plan = [call("read_file", path="state.txt"), FIX, sh("pwd")]
    receipt = loopbox.run("Go", repo=broken, plan=plan, shell_init="set -e; echo 3 >&2; cd /tmp")
    read, _, where = results(receipt.dir)
    assert (read, receipt.files_changed, "/tmp" in where) == ("broken\n", ["state.txt"], True)


def test_read_only(broken):
    receipt = loopbox.run("Look", repo=broken, plan=[FIX, sh("echo fixed > state.txt")], read_only=True)
    assert ([step.ok for step in receipt.steps], receipt.files_changed) == ([False, True], [])
    assert "Read-only" in results(receipt.dir)[1]


def test_verify_a_patch_and_a_branch(broken):
    git(broken, "switch", "-qc", "fix")
    (broken / "state.txt").write_text("fixed\n")
    git(broken, "commit", "-qam", "Fix")
    git(broken, "switch", "-q", "main")
    patch = git(broken, "format-patch", "--stdout", "main..fix").encode()
    assert loopbox.verify(from_ref="fix", repo=broken, check=CHECK).verdict == "passed"
    wrong = loopbox.verify(patch.replace(b"+fixed", b"+wrong"), repo=broken, check=CHECK)
    assert (wrong.stopped_because, wrong.verdict, wrong.exit_status, wrong.turns) == ("done", "failed", 1, 0)
    with pytest.raises(loopbox.InputError, match="does not apply"):
        loopbox.verify(patch.replace(b"-broken", b"-other"), repo=broken, check=CHECK)


def test_a_sandbox(broken, home):
    with loopbox.Sandbox(broken, memory="256m") as box:
        result = box.run("cat state.txt; cat > state.txt; exit 3", stdin="fixed\n")
        assert (result.exit_code, result.stdout, result.stderr) == (3, "broken\n", "")
        assert b"+fixed" in box.patch()
    with loopbox.Sandbox() as empty:
        assert empty.run("ls").stdout == ""
    assert ((broken / "state.txt").read_text(), list(home.glob("runs/*"))) == ("broken\n", [])
    with pytest.raises(loopbox.InputError, match="not open"):
        box.run("true")
