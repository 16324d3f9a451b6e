"""What a fresh service adds to each box."""

import statistics

from .instant_model import task
from .runners import Loopbox
from .tables import header, row

_GOALS = {"redis": 1, "postgres": 3, "mysql": None}


def time_services(ours: Loopbox, rounds: int) -> None:
    """A run with no check opens one box, as a check does."""
    header("Service", "Added to a box", "Goal")
    for name, goal in _GOALS.items():
        ours.run(task(1), "--service", name)  # Fetches it.
        pairs = [(ours.run(task(1), "--service", name), ours.run(task(1))) for _ in range(rounds)]
        added = statistics.median(beside.seconds - alone.seconds for beside, alone in pairs)
        row(name, f"{added:.2f} s", f"under {goal} s: {'met' if added < goal else 'MISSED'}" if goal else "")
