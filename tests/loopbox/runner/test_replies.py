"""No ordinary reply ends a run, or damages a file. The model is the strict server, and the box is real."""

import unicodedata

import pytest

from tests.agent.models.texts import OTHER_FAMILIES
from tests.support.cli import loopbox
from tests.support.repos import git, make_repo
from tests.support.runs import CHECK, events, kinds, receipt_of
from tests.support.server import Server, Turn, fail, use

FIX = use("write_file", path="state.txt", content="fixed\n")
DONE = use("done", summary="Fixed it.")


@pytest.fixture
def run(image, tmp_path):
    def run(script, *flags, files=None, status=0, wire="chat"):
        """The receipt, with the server and the patched repository."""
        repo = make_repo(tmp_path / "repo", {"state.txt": "broken\n", **(files or {})})
        with Server(script) as server:
            receipt = receipt_of("run", "Fix it.", "--repo", repo, *server.flags(wire), *flags, status=status)
        assert server.refused == []
        git(repo, "apply", "--allow-empty", f"{receipt['dir']}/patch.diff")
        return receipt | {"requests": server.requests, "repo": repo}

    return run


def several(*turns):
    return sum(turns[1:], turns[0])


@pytest.mark.parametrize("flags", [(), ("--check", "true")])
def test_an_announcement_in_any_language_is_nudged_and_an_answer_ends_the_run(run, flags):
    script = ["Let me change state.txt now:", FIX, "Ich sehe noch einmal nach.", use("read_file", path="state.txt")]
    done = run([*script, "It is fixed.", "It is fixed."], *flags)
    assert (done["stopped_because"], done["answer"], done["turns"]) == ("answered", "It is fixed.", 6)
    assert done["files_changed"] == ["state.txt"]


@pytest.mark.parametrize(
    ("script", "flags"), [([FIX], ("--check", CHECK)), ([use("read_file", path="state.txt")], ("--read-only",))]
)
def test_a_run_with_something_to_show_is_taken_at_its_word(run, script, flags):
    done = run([*script, "That is all."], *flags)
    assert (done["answer"], done["turns"]) == ("That is all.", 2)


def test_commentary_is_never_an_answer_and_a_final_answer_always_is(run):
    def message(phase):
        content = [{"type": "output_text", "text": phase}]
        return Turn(blocks=({"type": "message", "role": "assistant", "phase": phase, "content": content},))

    done = run([message("commentary"), message("commentary"), message("final_answer")], wire="responses")
    assert (done["answer"], done["turns"]) == ("final_answer", 3)


def test_calls_in_the_markup_of_other_families_run(run):
    done = run([*OTHER_FAMILIES, DONE], "--max-repeats", 99)
    assert [step["args"] for step in done["steps"][:-1]] == [{"cmd": "ls", "timeout": 30}] * len(OTHER_FAMILIES)


def test_a_call_that_nobody_can_read_costs_one_turn(run):
    failed = fail(400, "Failed to call a function.", code="tool_use_failed")
    unread = [
        "Now:\n<seed:tool_call>run ls</seed:tool_call>",
        "```tool_code\nrun_command(ls)\n```",
        failed,
        failed.but(status=200),
        fail(500, "Failed to parse tool call arguments as JSON: invalid_request"),
        fail(500, "error parsing tool call: raw='maximum context length'"),
    ]
    script = [turn for tag, one in enumerate(unread) for turn in (one, use("run_command", cmd=f"echo {tag}"))]
    done = run([*script, DONE])
    assert (done["stopped_because"], done["turns"]) == ("done", 13)
    assert all("could not be read" in request.last for request in done["requests"][1::2])


@pytest.mark.parametrize(
    "failing", [use("edit_file", path="state.txt", old="?", new="!"), use("run_command", cmd="false")]
)
def test_done_waits_until_an_error_has_been_seen(run, failing):
    done = run([FIX + failing + DONE, DONE], "--check", CHECK)
    assert (kinds(done["dir"])[2:], done["turns"]) == (["not_run", "accepted"], 2)


def test_failing_turns_are_counted_and_not_calls(run):
    described = several(*(use("run_command", cmd=f"echo {n}", description="Says so.") for n in range(6)))
    wrong = several(*(use("write_file", path=f"{n}", content="", append=True) for n in range(6)))
    done = run([described, wrong, wrong], "--max-tool-errors", 2, status=1)
    assert (done["stopped_because"], kinds(done["dir"])) == ("tool_error", ["ran"] * 6 + ["error"] * 12)


PATCH = """*** Begin Patch
*** Update File: a.txt
@@ two
-3
+drei
*** Add File: new/b.txt
+fresh
*** Update File: ../state.txt
*** Move to: moved.txt
-broken
+fixed
*** Delete File: gone.txt
*** End Patch"""


def test_the_tools_of_other_harnesses_work_and_replay(run):
    def editor(command, **args):
        return use("str_replace_editor", command=command, path="sub/a.txt", **args)

    script = [
        use("bash", command="mkdir -p sub && touch sub/gone.txt"),
        editor("create", file_text="3\n2\n3\n"),
        editor("str_replace", old_str="2", new_str="two"),
        editor("insert", insert_line=0, new_str="top"),
        use("shell", command=["bash", "-lc", "pwd > where"], workdir="sub", timeout_ms=5000),
        use("run_command", cmd=["touch", "two words"]),
        use("run_command", cmd=f"cd sub && apply_patch <<'EOF'\n{PATCH}\nEOF\n"),
        editor("view", view_range=[3, 4]),
    ]
    done = run([*script, DONE])
    repo = done["repo"]
    assert done["requests"][-1].last == "two\ndrei\n[lines 3-4 of 4.]"
    assert done["files_changed"] == [
        "state.txt",
        "sub/a.txt",
        "sub/moved.txt",
        "sub/new/b.txt",
        "sub/where",
        "two words",
    ]
    texts = [(repo / "sub" / name).read_text() for name in ("a.txt", "moved.txt", "new/b.txt", "where")]
    assert texts == ["top\n3\ntwo\ndrei\n", "fixed\n", "fresh\n", "/workspace/sub\n"]
    assert loopbox("replay", done["id"]).returncode == 0


def test_a_patch_that_does_not_fit_changes_no_file(run):
    patch = "*** Begin Patch\n*** Add File: a\n+a\n*** Update File: state.txt\n-absent\n+x\n*** End Patch"
    done = run([use("apply_patch", input=patch), DONE])
    assert (kinds(done["dir"])[0], done["files_changed"]) == ("error", [])


def test_the_gate_sees_through_another_name(run):
    calls = [use("bash", command="git reset --hard"), use("shell", cmd=["git", "push"], workdir=".")]
    done = run([several(*calls, use("run_command", command="git clean -fd")), DONE])
    assert kinds(done["dir"])[:3] == ["blocked"] * 3


ODD_FILES = {
    "crlf": b"one\r\nword\r\nmixed\nend\r\n",
    "bom": b"\xef\xbb\xbfword\nend",
    "latin1": b"caf\xe9\nword\nna\xefve\n",
    "feed": b"a\x0cb\nword\n\x1b[0m\r\\x0c\n",
    "latin1-line": b"caf\xe9 word\n",
    "feed-line": b"a\x0cb word\n",
}


def test_a_file_that_is_read_and_written_back_changes_in_one_word_or_not_at_all(run):
    def write_back(request):
        pairs = zip(ODD_FILES, request.results, strict=True)
        return several(*(use("write_file", path=name, content=text.replace("word", "WORD")) for name, text in pairs))

    done = run([several(*(use("read_file", path=name) for name in ODD_FILES)), write_back, DONE], files=ODD_FILES)
    assert kinds(done["dir"])[6:12] == ["ran"] * 4 + ["error"] * 2
    for name, data in ODD_FILES.items():
        assert (done["repo"] / name).read_bytes() == (data if "line" in name else data.replace(b"word", b"WORD"))


def test_an_edit_finds_an_accent_in_either_form_and_names_a_character_that_it_cannot(run):
    files = {"a": unicodedata.normalize("NFD", "café = 1\n"), "b": "x =\u00a01\n"}
    edits = use("edit_file", path="a", old="café = 1", new="café = 2") + use("edit_file", path="b", old="x = 1", new="")
    done = run([edits, DONE], files=files)
    assert (done["repo"] / "a").read_text() == files["a"].replace("1", "2")
    assert "U+00A0 NO-BREAK SPACE" in done["requests"][1].last


def test_a_tilde_is_the_home_folder(run):
    write = use("write_file", path="~/scratch/it's.py", content="hello") + use("run_command", cmd="cat ~/scratch/*")
    done = run([write, DONE])
    assert ("hello" in done["requests"][1].last, done["files_changed"]) == (True, [])


@pytest.mark.parametrize("linked", [True, False])
def test_the_rules_are_read_from_claude_md(run, tmp_path, linked):
    if linked:
        (tmp_path / "repo").mkdir()
        (tmp_path / "repo" / "AGENTS.md").symlink_to("docs/rules.md")
    done = run([DONE], files={"docs/rules.md" if linked else "CLAUDE.md": "Always use tabs."})
    assert "Always use tabs." in done["requests"][0].system


def test_a_marker_counts_all_that_was_cut(run):
    done = run([DONE], "--check", "seq -w 30000; false", "--stall-limit", 1, "--context-budget", 6000, status=1)
    said = done["requests"][0].last
    assert 175_000 < int(said.partition("[... ")[2].split()[0].replace(",", "")) < 180_000


def test_results_that_were_never_seen_are_not_clipped_in_silence(run):
    reads = several(*(use("read_file", path="long", offset=1000 * n + 1) for n in range(12)))
    numbers = "".join(f"{n}\n" for n in range(1, 20_001))
    done = run([reads, DONE], "--context-budget", 4000, files={"long": numbers})
    last = done["requests"][-1]
    assert (events(done["dir"], "compacted")[0]["clip"] > 0, "cut short" in last.text) == (True, True)
    for result in last.results:
        *lines, footer = result.split("\n")
        assert footer == f"[lines {lines[0]}-{lines[-1]} of 20000. For the rest, use offset={int(lines[-1]) + 1}.]"
        assert list(map(int, lines)) == list(range(int(lines[0]), int(lines[-1]) + 1))


def test_a_patch_that_stays_too_large_stalls(run):
    done = run([use("run_command", cmd="seq 9000 > big"), *[DONE] * 9], "--max-patch-size", "10k", status=1)
    assert (done["stopped_because"], done["turns"], "--max-patch-size" in done["refusal"]) == ("stalled", 4, True)


def test_a_call_that_runs_on_into_the_next_is_asked_for_again(run):
    call = "<tool_call>\n<function=write_file>\n<parameter=path>\n%s\n</parameter>\n"
    call += "<parameter=content>\nx\n%s</function>\n</tool_call>\n"
    done = run([call % ("a", "") + call % ("b", "</parameter>\n"), DONE])
    assert (kinds(done["dir"])[:2], done["files_changed"]) == (["error", "ran"], ["b"])


def test_giving_up_ends_the_run_with_the_reason_and_can_be_resumed(run, tmp_path):
    flags = "--check", "true", "--max-iters", 3, "--on-green", f"touch {tmp_path}/green"
    done = run([use("give_up", reason="The tests contradict each other.") + FIX], *flags, status=1)
    assert (done["stopped_because"], done["refusal"]) == ("gave_up", "The tests contradict each other.")
    assert (done["files_changed"], done["turns"], (tmp_path / "green").exists()) == (["state.txt"], 1, False)
    with Server([DONE, DONE]) as server:
        assert receipt_of("resume", done["id"], "Drop one.", *server.flags(), status=0)["stopped_because"] == "done"


@pytest.mark.parametrize("last", ["Yes.", use("done", summary="Yes.")])
def test_a_nudge_does_not_cost_the_answer(run, last):
    assert run(["The file holds one word.", last])["answer"] == "The file holds one word.\n\nYes."


def test_no_call_runs_beside_one_that_cannot_be_read(run):
    done = run(['<tool_call>edit_file path=a</tool_call>\n<tool_call>{"name": "done"}</tool_call>', DONE])
    assert (done["turns"], len(done["steps"])) == (2, 1)


def test_announcements_between_calls_are_no_stall(run):
    looks = [turn for tag in range(4) for turn in ("Let me look:", use("run_command", cmd=f"echo {tag}"))]
    assert run([*looks, FIX, DONE], "--check", CHECK)["verdict"] == "passed"
