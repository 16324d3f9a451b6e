"""One file for each protocol that a model server may speak."""

import gc
import importlib
import threading
from functools import cache

from loopbox.agent.models.endpoint import WireName

from .base import Wire

_IMPORTING = threading.Lock()


@cache
def load_wire(name: WireName) -> Wire:
    """Imported only when needed, since Anthropic's SDK takes a second or two.

    It makes thousands of classes and no garbage, and collecting meanwhile would take a quarter of the time.
    That is done once: done for each job of a batch, it would keep all garbage from being collected.
    """
    with _IMPORTING:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return importlib.import_module(f"{__name__}.{name}")
        finally:
            if not gc.get_freeze_count():  # Make all objects old, or the next collection would visit them.
                gc.freeze()
                gc.unfreeze()
            if collecting:
                gc.enable()
