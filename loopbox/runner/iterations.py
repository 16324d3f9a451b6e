"""The outer loop: fresh conversations on one workspace, until the checks pass or a limit is met."""

from ..agent.model import Remark
from ..agent.stops import Stop
from ..text import count, one_line
from .finish import FinishLine
from .models import GetModel
from .stage import Stage
from .worker import Worker, open_worker

_WORTH_A_FRESH_START = ("max_turns", "repeated_call", "tool_error")


def work(stage: Stage, finish: FinishLine, get_model: GetModel, instruction: str | None = None) -> Stop:
    run, job, deadline = stage.run, stage.run.job, stage.deadline
    if (
        job.skip_if_passing
        and not (run.transcript.opened or instruction)
        and finish.before(deadline).verdict != "failed"
    ):
        return Stop("already_passing", "The checks already pass, so nothing was done.")
    with open_worker(stage, finish, get_model) as worker:
        if not run.transcript.opened or (job.generate and run.transcript.turns):
            worker.begin(job.task, deadline)
        worker.go_on(instruction)
        while True:
            stop = worker.converse(deadline, 1 if job.generate else job.max_turns)
            if stop.reason not in _WORTH_A_FRESH_START or (job.max_iters == 1 and not job.generate):
                return stop
            if last := _between_conversations(stage, worker):
                return last
            run.emit(Remark(f"Fresh start {run.transcript.conversations + 1} of {job.max_iters}."))
            worker.begin("\n\n".join([job.task, *run.transcript.instructions]), deadline)


def _between_conversations(stage: Stage, worker: Worker) -> Stop | None:
    run = stage.run
    # A conversation that ended on a refused `done` has had this objection already, and must not count it twice.
    if not run.ledger.steps or run.ledger.steps[-1].tool != "done":
        objection = worker.objection(stage.deadline) if run.inputs.checks else None
        if objection and objection.stop:
            return objection.stop
        if run.inputs.checks and not objection and _turned_green(stage):
            return Stop("done", "The checks went from failing to passing.")
    if run.transcript.conversations < run.job.max_iters:
        return None
    known = run.ledger.last_known
    failing = one_line(", ".join(known.residual_failing), 200) if known else ""
    outcome = f"these checks still fail: {failing}" if failing else "the work is not finished"
    return Stop("max_iters", f"After {count(run.transcript.conversations, 'attempt')}, {outcome}. Raise --max-iters.")


def _turned_green(stage: Stage) -> bool:
    before, now = stage.run.ledger.before, stage.run.ledger.last_known
    return bool(before and now and before.verdict == "failed" and now.verdict == "passed")
