"""Spacing writes as a forge asks. Their times are kept on disk, so a second command goes on where one stopped."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from loopbox.base import folders
from loopbox.base.cache import private_cache
from loopbox.base.deadline import Deadline

Pace = Sequence[tuple[int, float]]
"""Each allows so many writes in so many seconds."""


def wait_for(past: Sequence[float], pace: Pace, now: float) -> float:
    """Seconds until the next write. `past` has the times of the earlier ones, in order."""
    return max([0, *(min(past[-most], now) + span - now for most, span in pace if len(past) >= most)])


def take_turn(site: str, pace: Pace, deadline: Deadline, say: Callable[[str], None]) -> None:
    if not pace:
        return
    path = private_cache("pace") / hashlib.sha256(site.encode(errors="replace")).hexdigest()[:24]
    with folders.locked(path.with_suffix(".lock"), deadline):
        past: list[float] = []
        with suppress(OSError, ValueError, TypeError):
            past = list(map(float, json.loads(path.read_bytes())))
        if (seconds := wait_for(past, pace, time.time())) > 30:
            say(f"Waiting {seconds:,.0f} s, to stay within the limits of {site}.")
        deadline.sleep(seconds)
        path.write_text(json.dumps([*past, time.time()][-max(most for most, _ in pace) :]))
