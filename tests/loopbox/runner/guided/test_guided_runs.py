"""Guided mode from the command line. The model is the strict server, and the boxes and the tests are real."""

import json

import pytest

from tests.support.cli import loopbox
from tests.support.repos import git, make_repo
from tests.support.runs import events, receipt_of
from tests.support.server import Server, say, think, use

CALC = '''\
def add(a, b):
    return a + b


class Ruler:
    def half(self, n):
        """Half of n, exactly."""
        return n // 2


def middle(a, b):
    return Ruler().half(add(a, b))
'''
TESTS = """\
import pytest
from calc import Ruler, add, middle

def test_add():
    assert add(1, 4) == 5

def test_even():
    assert Ruler().half(4) == 2

@pytest.mark.parametrize("low, expected", [(3, 1.5)])
def test_middle(low, expected):
    assert middle(low, 0) == expected
"""
TASK = "half() rounds."
CHECK = "python -m pytest -q"
SMALL = {"pose": "ollama", "window": 4096, "parameters": 1.7e9}


def half(body):
    return f"Here:\n```python\ndef half(self, n):\n  {body}\n```\nThat is all."


RIGHT, WRONG = half("return n / 2"), half("return n")
BY_TOOLS = use("edit_file", path="calc.py", old="n // 2", new="n / 2") + use("done")


@pytest.fixture
def run(image, tmp_path):
    def run(script, *flags, files=None, check=CHECK, status=0, server=SMALL, task=TASK):
        repo = make_repo(tmp_path / "repo", files or {"calc.py": CALC, "test_calc.py": TESTS})
        with Server(script, **server) as model:
            receipt = receipt_of("run", task, "--repo", repo, "--check", check, *model.flags(), *flags, status=status)
        assert model.refused == []
        git(repo, "apply", "--allow-empty", f"{receipt['dir']}/patch.diff")
        return receipt | {"requests": model.requests, "repo": repo}

    return run


def test_only_a_version_that_helps_honestly_is_kept(run):
    dropped = [WRONG, WRONG, half("return 1.5"), half("return 1.5 if n == 3 else n // 2"), half("return (")]
    dropped += [half("if n is None:\n    return 7\n  return n / 2")]
    versions = iter([*dropped, RIGHT])
    done = run(lambda request: next(versions) if "def half" in request.last else "```\ndef add(a, b):\n  return 0\n```")
    first = done["requests"][0]
    assert (first.tools, len(first.messages), first.tokens < 150) == ((), 1, True)
    assert all(part in first.last for part in ("return n // 2", "exactly.", "assert middle(3, 0) == 1.5", TASK))
    assert (done["repo"] / "calc.py").read_text() == CALC.replace("//", "/")
    assert (done["stopped_because"], done["checks"]["proof"], done["iterations"]) == ("done", "fixed_test", 1)
    assert [step["tool"] for step in done["steps"]] == ["edit_file"]
    assert done["turns"] == len(done["requests"])
    assert len({request.body["temperature"] for request in done["requests"]}) > 1
    assert loopbox("replay", done["id"]).returncode == 0
    assert "middle(3, 0) returned 1" in loopbox("show", done["id"], "--turn", 1).stdout


@pytest.mark.slow
def test_two_bugs_are_mended_in_turn_and_a_version_that_hangs_is_left_behind(run):
    tests = "import unittest, a, b\nclass T(unittest.TestCase):\n"
    tests += "".join(f"  def test_{one}(self):\n    self.assertEqual({one}.{one}_of(4), 2)\n" for one in "ab")
    files = {f"{one}.py": f"def {one}_of(n):\r\n\treturn n\r\n" for one in "ab"} | {"test_it.py": tests}
    bodies = iter(["while True: pass", "return math.isqrt(n)", "return n // 2"])

    def model(request):
        name = "a_of" if "def a_of" in request.last else "b_of"
        return f"import math\ndef {name}(n):\n    {next(bodies)}\n"

    done = run(model, files=files, check="python -m unittest")
    assert (done["repo"] / "a.py").read_bytes() == b"import math\r\n\r\n\r\ndef a_of(n):\r\n\treturn math.isqrt(n)\r\n"
    assert (done["repo"] / "b.py").read_bytes() == b"def b_of(n):\r\n\treturn n // 2\r\n"


def test_without_a_known_runner_names_are_followed_from_the_output(run):
    files = {"lib.sh": "twice() {\n  echo $(($1 * 3))\n}\n", "test.sh": '. ./lib.sh\n[ "$(twice 2)" = 4 ] ||\n'}
    files["test.sh"] += '  { echo "test.sh:2: expected 4"; exit 1; }\n'
    done = run(
        ["```sh\ntwice() {\n  echo $(($1 * 2))\n}\n```"],
        "--unprotect",
        "lib.sh",
        files=files,
        check="sh test.sh",
        task="Fix it.",
    )
    assert (done["verdict"], done["files_changed"], done["turns"]) == ("passed", ["lib.sh"], 1)


def test_a_model_of_unknown_size_is_guided_once_it_has_shown_the_need(run):
    done = run(lambda request: RIGHT, server={})
    assert ([bool(request.tools) for request in done["requests"]], done["verdict"]) == ([True, True, False], "passed")


@pytest.mark.slow
def test_a_small_model_gets_the_tools_if_guidance_leads_nowhere(run):
    done = run(lambda request: BY_TOOLS if request.tools else "I would rather not.")
    assert ([bool(request.tools) for request in done["requests"]], done["iterations"]) == ([False] * 4 + [True], 1)


@pytest.mark.parametrize(
    ("server", "flags"),
    [(SMALL | {"parameters": 70e9}, ()), (SMALL, ("--gate", "all")), (SMALL, ("--protect", "calc.py"))],
)
def test_some_runs_are_never_guided(run, server, flags):
    done = run(lambda request: RIGHT, *flags, server=server, status=1)
    assert (done["stopped_because"], all(request.tools for request in done["requests"])) == ("stalled", True)


@pytest.mark.slow
def test_a_file_over_a_megabyte_is_left_to_the_tools(run):
    done = run([BY_TOOLS], files={"calc.py": CALC + "# padding\n" * 100_000, "test_calc.py": TESTS})
    assert ([bool(request.tools) for request in done["requests"]], done["verdict"]) == ([True], "passed")


@pytest.mark.slow
def test_a_model_that_thinks_is_given_room(run):
    done = run([(think("Hmm, " * 20) + say()).but(ending="cut_off"), think("So.") + say(RIGHT)])
    assert [(request.cap < 200, "stop" in request.body) for request in done["requests"]] == [
        (True, True),
        (False, False),
    ]


def test_limits_hold_and_a_resumed_run_goes_on_guided(run):
    done = run([WRONG] * 9, "--max-turns", 2, status=1)
    assert (done["stopped_because"], done["turns"], done["files_changed"]) == ("max_turns", 2, [])
    with Server([RIGHT], **SMALL) as server:
        again = receipt_of("resume", done["id"], *server.flags(), status=0)
    assert (again["verdict"], again["turns"], server.requests[0].tools) == ("passed", 3, ())
    assert [event["same_attempt"] for event in events(done["dir"], "opened")] == [False, True, True]


def test_hidden_tests_and_secrets_stay_out_of_the_question(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3t-value-1234")
    (tmp_path / "test_hidden.py").write_text("from calc import *\ndef test_h():\n    assert middle(70, 7) == 38.5\n")
    tests = TESTS.replace("    assert middle", "    import os; key = os.environ['TOKEN']\n    assert key and middle")
    hidden = {"id": "hidden", "cmd": f"{CHECK} test_hidden.py", "files": ["test_hidden.py"]}
    (tmp_path / "checks.json").write_text(json.dumps({"checks": [hidden]}))
    flags = "--checks-file", tmp_path / "checks.json", "--secret", "TOKEN"
    done = run([RIGHT], *flags, files={"calc.py": CALC, "test_calc.py": tests})
    assert ("38.5" in done["requests"][0].text, "s3cr3t" in done["requests"][0].text) == (False, False)


@pytest.mark.slow
def test_a_later_instruction_is_for_the_tools(run):
    done = run([WRONG], "--max-turns", 1, status=1)
    with Server([BY_TOOLS], **SMALL) as server:
        receipt_of("resume", done["id"], "Add a note too.", *server.flags(), status=0)
    assert (bool(server.requests[0].tools), "Add a note too." in server.requests[0].text) == (True, True)


@pytest.mark.slow
def test_an_old_failure_that_the_task_does_not_mention_is_not_taken_for_it(run):
    done = run([use("give_up", reason="No.")], "--accept", "old-failures", task="Write a manual.", status=1)
    assert (done["stopped_because"], done["turns"]) == ("gave_up", 1)


@pytest.mark.slow
def test_tests_that_do_not_load_are_mended_only_once_they_pass(run):
    files = {"calc.py": CALC.replace("n // 2", "n / 0"), "test_calc.py": TESTS + "TWO = Ruler().half(4)\n"}
    done = run([half("return ("), WRONG, RIGHT], files=files)
    assert (done["turns"], len(done["steps"]), done["verdict"]) == (3, 1, "passed")


MAIN = """import subprocess, sys
def test_it():
    assert subprocess.check_output([sys.executable, "calc.py"]).strip() == b"1.5"
"""
WRAPPED = CALC.replace("    def half", "    @functools.lru_cache(\n        maxsize=1,\n    )\n    def half")


@pytest.mark.parametrize(
    ("files", "options", "asked"),
    [
        ({"calc.py": f"{CALC}print(middle(3, 0))\n", "test_calc.py": MAIN}, "", "check_output"),
        ({"calc.py": f"import functools\n{WRAPPED}", "test_calc.py": TESTS}, "-x", "returned 1"),
        (
            {"calc.py": CALC.replace("exactly.", "\n        >>> Ruler().half(3)\n        1.5\n        ")},
            "--doctest-modules",
            "gave 1, not 1.5",
        ),
    ],
    ids=["subprocess", "decorator", "doctest"],
)
@pytest.mark.slow
def test_the_function_is_found_however_the_test_reaches_it(run, files, options, asked):
    done = run([RIGHT], files=files, check=f"{CHECK} {options}")
    assert (done["verdict"], done["turns"], asked in done["requests"][0].last) == ("passed", 1, True)


@pytest.mark.slow
def test_each_fresh_start_is_guided(run):
    done = run([WRONG, RIGHT], "--max-turns", 1, "--max-iters", 2)
    assert (done["iterations"], any(request.tools for request in done["requests"])) == (2, False)
