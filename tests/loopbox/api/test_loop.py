import sys

import pytest

from loopbox import InputError, run_loop
from tests.support.cli import call


def adding(*numbers):
    return [call("add", n=n) for n in numbers]


@pytest.mark.parametrize(
    ("plan", "budget", "reason", "ran", "answer"),
    [
        (adding(1, 2, 3), 3, "answered", [1, 2, 3], "6"),
        (adding(1, 2, 3, 4), 3, "budget", [1, 2, 3], None),
        (adding(1), 0, "budget", [], None),
        (adding(1, 1), 5, "repeated_call", [1], None),
        (adding(*[0, 1] * 20), 50, "answered", [0, 1] * 20, "20"),
        ([], 5, "answered", [], ""),
        ([*adding(1), call("explode"), *adding(2)], 5, "tool_error", [1], None),
        ([call("leave")], 5, "tool_error", [], None),
        ([call("unknown")], 5, "tool_error", [], None),
    ],
)
def test_the_strict_loop(home, plan, budget, reason, ran, answer):
    seen = []
    receipt = run_loop(
        plan, {"add": lambda n: seen.append(n) or sum(seen), "explode": lambda: 1 / 0, "leave": sys.exit}, budget
    )
    assert (receipt.stopped_because, seen, receipt.answer) == (reason, ran, answer)
    assert (receipt.dir, list(home.iterdir())) == (None, [])
    if reason == "tool_error":
        assert receipt.steps[-1].tool in receipt.refusal


def test_any_python_value_may_be_an_argument():
    plan = [call("grow", items=[{(1, 2): 3}]), call("grow", items=[{(1, 2): 3}])]
    receipt = run_loop(plan, {"grow": lambda items: items.append(2)})
    assert (receipt.stopped_because, len(receipt.steps)) == ("repeated_call", 1)


def test_a_broken_plan():
    with pytest.raises(InputError, match="call 1"):
        run_loop([{"name": "add"}], {})


def test_a_tool_of_yours_gets_its_arguments_as_they_are_whatever_its_name():
    args = {"command": ["ls"], "cwd": "a", "description": "b"}
    receipt = run_loop([{"tool": "run_command", "args": args}], {"run_command": lambda **given: given == args})
    assert receipt.answer == "True"
