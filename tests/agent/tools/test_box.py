"""The file tools and run_command, in a real box."""

import os

import pytest

from loopbox.agent.messages import Call
from loopbox.agent.tools.box import BoxTools
from loopbox.agent.tools.files import LARGEST_EDIT
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.base.deadline import Deadline
from loopbox.sandbox.policy import Policy
from tests.support.cli import wait_until


@pytest.fixture(scope="module")
def tools(engine, image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools") / "workspace"
    folder.mkdir()
    with engine.open(folder, Policy(image, "test-tools"), Deadline()) as box:
        yield BoxTools(lambda: box, 60, lambda: 8000, lambda text: text.replace("hunter2", "***"))


@pytest.fixture(scope="module")
def use(tools):
    with tools.source() as offered:
        toolbox = Toolbox(offered, Deadline(), limit=tools.limit)
    return lambda name, **args: toolbox.run(Call("1", name, args))


@pytest.fixture(scope="module")
def sh(use):
    return lambda cmd, **args: use("run_command", cmd=cmd, **args).text


def patch(*parts):
    return "\n".join(["*** Begin Patch", *parts, "*** End Patch"])


@pytest.mark.parametrize("path", ["deep/er/é x.txt", "-n", "it's $(x)\n", "/tmp/note"])
def test_what_is_written_is_read(use, path):
    assert use("write_file", path=path, content="one\ntwo").ok
    assert use("edit_file", path=path, old="two", new="2").text.endswith("at line 2.")
    assert use("read_file", path=path).text == "one\n2"


def test_a_long_file_is_read_in_pages(use, sh):
    sh("seq 5000 > long")
    assert (
        use("read_file", path="long", offset=10, limit=2).text
        == "10\n11\n[lines 10-11 of 5000. For the rest, use offset=12.]"
    )
    lines, offset = [], 1
    while offset:
        text = use("read_file", path="long", offset=offset).text
        assert len(text) <= 8000
        lines += text.split("\n")[:-1]
        offset = text.partition("offset=")[2].rstrip(".]")
    assert lines == [str(n) for n in range(1, 5001)]
    assert "past the end" in use("read_file", path="long", offset=5001).text


def test_things_that_are_not_text_are_named(use, sh):
    sh(r"mkdir -p odd/sub; cd odd; printf 'a\0b' > bin; mkfifo pipe; : > empty; seq 99999 | tr -d '\n' > wide")
    assert use("read_file", path="odd").text.split() == ["bin", "empty", "pipe", "sub/", "wide"]
    assert "binary" in use("read_file", path="odd/bin").text
    assert "empty" in use("read_file", path="odd/empty").text
    assert "line is cut" in use("read_file", path="odd/wide").text
    assert "no such file" in use("read_file", path="odd/none").text
    for name, args in [("read_file", {}), ("write_file", {"content": ""}), ("edit_file", {"old": "a", "new": "b"})]:
        result = use(name, path="odd/pipe", **args)
        assert not result.ok
        assert "not a regular file" in result.text


def test_modes_and_links_stay(use, sh):
    sh("echo 'echo one' > script; chmod 755 script; ln -s script link")
    use("edit_file", path="link", old="one", new="two")
    assert "two" in sh("test -L link && ./script")
    use("write_file", path="link", content="echo three")
    assert "three" in sh("test -L link && ./script")


def test_links_do_not_lead_to_the_host(use, sh, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("tweet")
    sh(f"ln -s {canary} to-file; ln -s {tmp_path} to-folder")
    for path in ("to-file", "to-folder/canary", str(canary)):
        assert "tweet" not in use("read_file", path=path).text
    for path in ("to-file", "to-folder/canary", str(canary)):
        use("write_file", path=path, content="changed")
    assert (canary.read_text(), os.listdir(tmp_path)) == ("tweet", ["canary"])


def test_an_edit_in_the_same_second_is_what_runs(use, sh):
    use("write_file", path="module.py", content="print('old')\n")
    assert "old" in sh("python -c 'import module'; touch -r module.py /tmp/stamp")
    use("edit_file", path="module.py", old="old", new="new")
    assert "new" in sh("touch -r /tmp/stamp module.py; python -c 'import module'")


def test_the_shape_of_a_commands_result(use, sh):
    result = use("run_command", cmd="echo out; echo err >&2; exit 3")
    assert (result.ok, result.exit_code) == (True, 3)
    assert result.text == "exit code: 3\n--- stdout ---\nout\n--- stderr ---\nerr"
    assert use("run_command", cmd="echo so far; sleep 60", timeout=0.3).kind == "timed_out"


def test_a_flood_leaves_room_for_the_line_that_matters(sh):
    text = sh("seq 300000; echo the cause >&2; exit 3")
    assert len(text) <= 8000
    assert all(part in text for part in ("exit code: 3", "\n1\n2\n", "bytes cut", "300000", "the cause"))


def test_no_cut_leaves_half_a_secret(sh):
    assert "hun" not in sh("yes hunter2 | head -n 3000")


def test_the_end_of_a_background_job_is_news_once(tools, use, sh):
    job = use("run_command", cmd="until [ -e /tmp/go ]; do sleep 0.05; done; echo built; exit 4", background=True).job
    assert tools.commands.ended_jobs(Deadline()) is None
    sh("touch /tmp/go")
    news = wait_until(lambda: tools.commands.ended_jobs(Deadline()))
    assert [(ended.id, ended.exit_code) for ended in news.ended_jobs] == [(job.id, 4)]
    assert news.text.endswith("built")
    assert tools.commands.ended_jobs(Deadline()) is None


@pytest.mark.parametrize(
    ("name", "args"), [("write_file", {"content": "x" * 500_000}), ("edit_file", {"old": "old", "new": "x" * 500_000})]
)
def test_a_write_that_finds_no_room_leaves_the_old_content(docker_engine, use, sh, name, args):
    sh("echo old > /dev/shm/file; cat /dev/zero > /dev/shm/filler; truncate -s -100000 /dev/shm/filler")
    try:
        assert use(name, path="/dev/shm/file", **args).kind == "error"
        assert use("read_file", path="/dev/shm/file").text == "old\n"
        assert use("read_file", path="/dev/shm").text.split() == ["file", "filler"]
    finally:
        sh("rm /dev/shm/*")


def test_a_placeholder_cannot_take_the_place_of_code(use):
    rest = "".join(f"def f{n}():\n    return {n}\n" for n in range(20))
    first, placeholder = "def first():\n    pass\n", "# ... the other functions remain unchanged ...\n"
    assert use("write_file", path="many.py", content=first + rest).ok
    assert not use("write_file", path="many.py", content=first + placeholder).ok
    assert not use("edit_file", path="many.py", old=rest, new=placeholder).ok
    assert not use("apply_patch", patch=patch(f"*** Add File: many.py\n+{placeholder}")).ok
    assert use("read_file", path="many.py").text == first + rest
    assert use("write_file", path="sketch.py", content=first + placeholder).ok
    assert use("write_file", path="many.py", content=first).ok


def test_the_end_of_a_jobs_log_holds_no_half_of_a_secret(tools, use):
    use("run_command", cmd="yes hunter2 | head -n 9000; printf end", background=True)
    news = wait_until(lambda: tools.commands.ended_jobs(Deadline()))
    assert set("".join(news.text.split("\n")[1:]).removesuffix("end")) == {"*"}


def test_the_parts_of_a_patch_take_effect_in_order(use, sh):
    sh("mkdir order; cd order; echo one > a; chmod 755 a; echo x > c")
    moved = "*** Update File: a\n*** Move to: b\n-one\n+two"
    parts = moved, "*** Add File: a\n+new", "*** Update File: b\n-two\n+three"
    assert use("apply_patch", patch=patch(*parts), folder="order").ok
    assert not use("apply_patch", patch=patch("*** Delete File: c", "*** Update File: c\n-x\n+y"), folder="order").ok
    assert "\nnew\nthree\nx\n" in sh("cd order; test -x b && cat a b c")


@pytest.mark.parametrize(
    ("make", "cause"), [(f"truncate -s {LARGEST_EDIT + 1}", "10,000,000 bytes"), ("truncate -s 9", "binary")]
)
def test_a_file_that_is_too_large_or_binary_is_not_edited(use, sh, make, cause):
    sh(f"{make} /tmp/unfit")
    assert cause in use("insert_lines", path="/tmp/unfit", insert_line=0, insert_text="a").text
    assert cause in use("apply_patch", patch=patch("*** Update File: /tmp/unfit\n+a")).text
