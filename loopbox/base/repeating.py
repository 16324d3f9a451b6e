"""Doing something again and again in a thread, for as long as a block lasts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """The first call comes after `seconds`. None is running once the block is left."""
    over = threading.Event()

    def main() -> None:
        while not over.wait(seconds):
            action()

    thread = threading.Thread(target=main, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
