import threading
from contextlib import contextmanager

import pytest

from loopbox.agent.messages import Call
from loopbox.agent.tools.box import DONE
from loopbox.agent.tools.sources import functions, open_tools
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError


def test_sources_are_entered_and_left_and_their_tools_say_what_they_change():
    seen = []

    @contextmanager
    def server():
        seen.append("up")
        yield [DONE]
        seen.append("down")

    def remind(deadline: str, self: int) -> str:
        return f"{deadline} {self}"

    with open_tools([server(), functions([remind])]) as tools:
        toolbox, call = (
            Toolbox(tools, Deadline(), limit=lambda: 99),
            Call("1", "remind", {"deadline": "May", "self": 1}),
        )
        assert (seen, toolbox.run(call).text) == (["up"], "May 1")
        assert (toolbox.changes(call), toolbox.changes(Call("2", "done", {}))) == (True, False)
    assert seen == ["up", "down"]


def test_a_function_that_hangs_is_left_behind():
    release = threading.Event()

    def hang() -> None:
        release.wait()

    with open_tools([functions([hang])]) as tools, pytest.raises(Cancelled):
        Toolbox(tools, Deadline(0.05), limit=lambda: 99).run(Call("1", "hang", {}))
    release.set()


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(InputError, match="done"), open_tools([functions([DONE]), functions([DONE])]):
        pass
