"""Reading a trace while it is written."""

from collections.abc import Iterator
from contextlib import suppress

from loopbox.base.deadline import Deadline
from loopbox.record.events import Entry, from_line
from loopbox.record.store import RunFolder

_POLL_SECONDS = 0.1


def follow(folder: RunFolder, deadline: Deadline) -> Iterator[Entry]:
    """Every event from the first, each once, until the run ends or its process dies."""
    with folder.trace.open("rb") as file:
        while True:
            live = folder.live  # Asked first, so that whatever it wrote last is still read.
            while (line := file.readline()).endswith(b"\n"):
                with suppress(ValueError):  # A line that a kill tore off.
                    if entry := from_line(line):
                        yield entry
            file.seek(-len(line), 1)
            if not live:
                return
            deadline.sleep(_POLL_SECONDS)
