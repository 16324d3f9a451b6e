"""The exception tree. Every message says what happened and what to do about it."""

import re
from typing import Literal

from .text import one_line

FailureKind = (
    Literal["transient", "busy", "silent", "unreachable", "tls", "overflow", "key", "quota", "no_tools", "not_found"]
    | Literal["rejected", "against_policy", "bad_call"]
)
"""Why a request to a model failed."""


class LoopboxError(Exception):
    """Something that loopbox can explain. The command line prints the message and no traceback."""

    exit_status = 3


class InputError(LoopboxError):
    """A setting, path or file of the user's is wrong, or past a limit.

    `setting` names the one to mend, where there is one: a field of the job, or an environment variable.
    """

    exit_status = 2

    def __init__(self, message: str, *, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting


class SandboxError(LoopboxError):
    """The engine failed, or the disk filled."""


class SetupError(LoopboxError):
    """An image could not be built, or set-up failed. `output` is the end of what its command printed."""

    def __init__(self, message: str, *, output: str = "") -> None:
        super().__init__(message)
        self.output = output

    @property
    def gist(self) -> str:
        """The first error in the output, on one line."""
        errors = re.findall(r"(?im)^\W*(?:error|E):.*(?:\n.*)?", self.output)
        return one_line(errors[0] if errors else self.output[-300:] or str(self), 300)


class ModelError(LoopboxError):
    """The endpoint failed after retries, or the model gave nothing usable.

    `kind` is None where no request failed. `lasting` marks a failure that every other job on this endpoint would
    meet too: a wrong key, a spent quota, a wait longer than the run may take.
    """

    def __init__(self, message: str, *, kind: FailureKind | None = None, lasting: bool = False) -> None:
        super().__init__(message)
        self.kind = kind
        self.lasting = lasting
