"""The outer loop: fresh conversations on one workspace, until the checks pass or a limit is met."""

from loopbox.agent.messages import ToolResult
from loopbox.agent.model import Remark
from loopbox.agent.stops import FINISHED, Stop
from loopbox.base.text import count, cut, one_line

from .finish import FinishLine
from .models import GetModel
from .stage import Stage
from .worker import Worker, open_worker

_WORTH_A_FRESH_START = ("max_turns", "repeated_call", "tool_error")


def work(stage: Stage, finish: FinishLine, get_model: GetModel, instruction: str | None, more_turns: bool) -> Stop:
    """With `more_turns`, a conversation that is taken up again gets its turns anew."""
    run, job, deadline = stage.run, stage.run.job, stage.deadline
    if (
        job.skip_if_passing
        and not (run.transcript.opened or instruction)
        and finish.before(deadline).verdict != "failed"
    ):
        return Stop("already_passing", "The checks already pass, so nothing was done.")
    with open_worker(stage, finish, get_model) as worker:
        if not run.transcript.opened or (job.generate and (instruction or run.transcript.turns > 1)):
            worker.begin(job.task, deadline)
        worker.go_on(instruction)
        spent = run.transcript.turns if more_turns or run.transcript.turns > job.max_turns else 0
        fresh_start_after = ("max_turns",) if job.generate else _WORTH_A_FRESH_START if job.max_iters > 1 else ()
        while True:
            stop = _generate(stage, worker) if job.generate else worker.converse(deadline, spent + job.max_turns)
            spent = 0
            if stop.reason not in fresh_start_after:
                return stop
            if last := _between_conversations(stage, worker):
                return last
            run.emit(Remark(f"Fresh start {run.transcript.conversations + 1} of {job.max_iters}."))
            worker.begin("\n\n".join([job.task, *run.transcript.instructions]), deadline)


def _generate(stage: Stage, worker: Worker) -> Stop:
    """One go of the `--generate` command. If it fails, only checks that it turned green can vouch for its work."""
    run, stop = stage.run, worker.converse(stage.deadline, 1)
    results = [message for message in run.transcript.messages if isinstance(message, ToolResult)]
    failure = next((result for result in results if result.exit_code or not result.ok), None)
    if failure:
        run.emit(Remark(f"The --generate command failed:\n{cut(failure.text, 1500)}"))
    if failure and stop.reason in FINISHED and not _turned_green(stage):
        return Stop("tool_error", f"The --generate command failed ({one_line(failure.text, 300)}). Correct it.")
    return stop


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
