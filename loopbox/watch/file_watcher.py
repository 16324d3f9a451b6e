"""Says when a folder may have changed. It is only a hint: whoever hears it compares the files."""

import os
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

from loopbox.base import folders
from loopbox.base.text import one_line

_TICK = 0.1
_POLL_SECONDS = 30.0
"""Between hints without an event: network disks send none, nor does a folder that was made anew."""
_POLL_SECONDS_WITHOUT_EVENTS = 2.0


class FileWatcher:
    """Listens from the moment it is made, and keeps what it hears while nobody asks. Close it."""

    def __init__(self, paths: Sequence[Path], warn: Callable[[str], None]) -> None:
        self._warn, self._every = warn, _POLL_SECONDS if paths else float("inf")
        self._events = _events(paths) if paths else None
        self._last = time.monotonic()
        self.may_have_changed()

    def may_have_changed(self) -> bool:
        """Waits for a moment at most."""
        heard = False
        if self._events is None:
            time.sleep(_TICK)
        else:
            try:
                heard = next(self._events)
            except (OSError, RuntimeError) as error:  # Such as the system's limit on watched folders.
                self._events, self._every = None, _POLL_SECONDS_WITHOUT_EVENTS
                self._warn(f"File events fail ({one_line(str(error))}), so files are read every {self._every:g} s.")
        if heard or time.monotonic() > self._last + self._every:
            self._last = time.monotonic()
            return True
        return False

    def close(self) -> None:
        if self._events:
            self._events.close()


def _events(paths: Sequence[Path]) -> Generator[bool, None, None]:
    import watchfiles

    own = [folder.resolve() for folder in (folders.home(), folders.cache())]
    ignored = tuple(f"{folder}{os.sep}" for folder in own if not any(path.is_relative_to(folder) for path in paths))
    milliseconds = int(_TICK * 1000)
    for changes in watchfiles.watch(
        *paths,
        watch_filter=None,
        debounce=milliseconds,
        rust_timeout=milliseconds,
        yield_on_timeout=True,
        ignore_permission_denied=False,  # True would hide every other failure to watch, too.
    ):
        yield any(not path.startswith(ignored) for _, path in changes)
