"""Start the watchers, then give way to the sitecustomize that this one hides. Python 2 must survive this file."""

import os
import sys


def _start():
    here = os.path.dirname(__file__)
    if sys.version_info[:2] >= (3, 6):  # noqa: UP036
        for name in ("loopbox_count", "loopbox_lines"):
            if os.path.exists(os.path.join(here, name + ".py")):
                __import__(name)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


_start()
