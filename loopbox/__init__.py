"""Run a coding agent in a throwaway container and get back a patch, with evidence.

Only what `__all__` lists is public. The names load on first use, so that the command line starts quickly.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .agent.tools.tool import tool
    from .api.batches import run_batch
    from .api.loop import run_loop
    from .api.runs import run, verify
    from .api.sandbox import Sandbox
    from .base.errors import InputError, LoopboxError
    from .record.receipt import Receipt

__version__ = "0.2.0"
__all__ = ["InputError", "LoopboxError", "Receipt", "Sandbox", "run", "run_batch", "run_loop", "tool", "verify"]

NEEDS_WSL = "loopbox does not run on Windows itself. Install it inside WSL 2, which `wsl --install` sets up."

_HOMES = {
    "InputError": "base.errors",
    "LoopboxError": "base.errors",
    "Receipt": "record.receipt",
    "Sandbox": "api.sandbox",
    "run": "api.runs",
    "run_batch": "api.batches",
    "run_loop": "api.loop",
    "tool": "agent.tools.tool",
    "verify": "api.runs",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'loopbox' has no attribute {name!r}")
    if sys.platform == "win32":
        raise ImportError(NEEDS_WSL)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
