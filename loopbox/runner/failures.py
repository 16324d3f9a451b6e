"""Whatever goes wrong in a run becomes a named stop."""

import errno

from loopbox.agent.stops import Stop
from loopbox.base.deadline import Cancelled
from loopbox.base.errors import LoopboxError, ModelError, SetupError

from .disk import NO_SPACE, DiskFull
from .run import Run


def named_stop(error: BaseException, run: Run) -> Stop:
    # A Ctrl-C also reaches child processes such as git, whose failure then is only its echo.
    error = Cancelled("interrupted") if run.caller.deadline.interrupted else run.quota.breach or error
    again = "Run it again" if run.ledger.started.kind == "verify" else "Resume it"
    match error:
        case Cancelled(cause="interrupted"):
            return Stop("interrupted", f"The run was interrupted. {again}.")
        case Cancelled():
            return Stop("max_seconds", f"The run used its {run.job.max_seconds:g} s. {again}, or raise --max-seconds.")
        case ModelError():
            return Stop("model_error", run.mask(str(error)), error.lasting)
        case SetupError():
            return Stop("setup_failed", run.mask(str(error)))
        case _ if _for_want_of_space(error):
            return Stop("sandbox_error", NO_SPACE, lasting=True)
        case LoopboxError():
            return Stop("sandbox_error", run.mask(str(error)), isinstance(error, DiskFull))
    remedy = f"{again}. If this comes again, it is a bug in loopbox: please report it."
    return Stop("sandbox_error", run.mask(f"{type(error).__name__}: {error}. {remedy}"))


def _for_want_of_space(error: BaseException | None) -> bool:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and _for_want_of_space(error.__cause__)
