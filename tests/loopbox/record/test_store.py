import json
from dataclasses import replace

import pytest

from loopbox.agent.events import Opened, Prompted, Replied
from loopbox.agent.messages import Reply, Usage
from loopbox.agent.stops import Stop
from loopbox.base.errors import InputError
from loopbox.record.events import Entry, Inputs, Resumed, Started, Stopped
from loopbox.record.store import RunFolder, append, find_run

EVENTS = [Started("id", "run", {"task": "Go"}, Inputs(), "0"), Opened("Rules", (), "Go"), Prompted("é\u2028")]


def write(folder, *events):
    with folder.appending() as trace:
        for event in events:
            append(trace, Entry(1, event))
    return folder


def read(folder):
    return [entry.event for entry in folder.entries()]


@pytest.fixture
def folder():
    return write(RunFolder.create(), *EVENTS)


def test_a_trace_torn_at_any_byte_keeps_its_whole_lines_and_can_be_added_to(folder):
    whole, resumed = folder.trace.read_bytes(), Resumed({}, Inputs())
    for size in range(len(whole)):
        folder.trace.write_bytes(whole[:size])
        kept = EVENTS[: whole[: size + 1].count(b"\n")]
        assert read(folder) == kept
        assert read(write(folder, resumed, EVENTS[2])) == [*kept, resumed, EVENTS[2]]


def test_damage_in_the_middle_names_its_line(folder):
    folder.trace.write_bytes(folder.trace.read_bytes().replace(b'"system"', b'"sys'))
    with pytest.raises(InputError, match="damaged at line 2"):
        folder.ledger()


def test_events_of_a_later_version_are_passed_over_and_a_later_format_is_refused(folder):
    whole = folder.trace.read_bytes()
    folder.trace.write_bytes(whole + b'{"type":"novel","at":1}\n')
    assert read(write(folder, EVENTS[2])) == [*EVENTS, EVENTS[2]]
    folder.trace.write_bytes(whole.replace(b'"format":1', b'"format":2'))
    with pytest.raises(InputError, match="Upgrade"):
        folder.receipt()


@pytest.mark.parametrize("text", ["", "[]", "{", '{"format": 1}', "[" * 100_000], ids=len)
def test_a_damaged_receipt_is_rebuilt_from_the_trace(folder, text):
    write(folder, Stopped(Stop("answered", "So.")))
    (folder.path / "receipt.json").write_text(text)
    assert folder.receipt().answer == "So."


@pytest.mark.parametrize("wrong", [{"started": "x"}, {"usage": {"input_tokens": 10**400}}, {"seconds": float("nan")}])
def test_so_is_one_with_an_impossible_figure(folder, wrong):
    folder.save_receipt(good := folder.receipt())
    fields = json.loads((folder.path / "receipt.json").read_text())
    (folder.path / "receipt.json").write_text(json.dumps(fields | wrong))
    assert folder.receipt() == good


@pytest.mark.parametrize(
    "events",
    [
        [Resumed({"task": 1}, Inputs())],
        [replace(EVENTS[0], job={"task": ["a list"]})],
        [replace(EVENTS[0], job={"model": float("inf")})],
        [Replied(1, Reply(usage=Usage(input_tokens=10**400))), EVENTS[2]],
    ],
)
def test_well_formed_nonsense_is_damage(folder, events):
    with pytest.raises(InputError, match="damaged"):
        write(folder, *events).receipt()


def test_one_writer_at_a_time(folder):
    with folder.held():
        assert folder.live
        with pytest.raises(InputError, match="still running"), folder.held():
            pass
    assert not folder.live


def test_a_run_is_found_by_a_prefix_that_fits_no_other(folder):
    one = RunFolder(folder.path.rename(folder.path.with_name("abc1")))
    other = write(RunFolder.create(), *EVENTS).path
    other.rename(other.with_name("abd2"))
    assert find_run("abc") == find_run(str(one.path)) == one
    for name, message in {"ab": "fits 2 runs", "": "no run", "*": "no run"}.items():
        with pytest.raises(InputError, match=message):
            find_run(name)
