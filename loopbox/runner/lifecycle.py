"""A run from its start to its receipt: prepare, check, let the agent work, judge, and write the receipt."""

from collections.abc import Callable
from contextlib import ExitStack

from loopbox.agent.stops import Stop
from loopbox.base.deadline import Cancelled
from loopbox.base.errors import InputError
from loopbox.record.receipt import Receipt
from loopbox.settings.job import Job

from .agents import agent_for
from .attempts import make_attempts
from .ending import room_for_the_ending, save_and_judge, write_receipt
from .failures import named_stop
from .prepare import Admit, prepare
from .run import Caller, Run, new_run
from .stage import Stage


def run_job(job: Job, caller: Caller) -> Receipt:
    with new_run(job, caller) as run:
        return work_on(run)


def work_on(run: Run, instruction: str | None = None, *, more_turns: bool = False) -> Receipt:
    """A resumed run comes this way too, and finds done whatever its trace tells of."""
    job, open_agent = run.job, agent_for(run)

    def work(stage: Stage) -> Stop:
        may_skip = job.skip_if_passing and not (run.transcript.opened or instruction)
        if may_skip and stage.finish.before(stage.deadline).verdict != "failed":
            return Stop("already_passing", "The checks already pass, so nothing was done.")
        with open_agent(stage) as agent:
            agent.take_up(job.task, instruction, stage.deadline, more_turns=more_turns)
            return make_attempts(agent, job.task, job.max_iters, stage.deadline)

    return carry_out(run, work)


def carry_out(run: Run, work: Callable[[Stage], Stop | None], admit: Admit | None = None) -> Receipt:
    """Every kind of run has this frame. Only bad input raises, and only before any work.

    If `work` returns None, it has changed the run's baseline, and is called again on a new stage.
    """
    stage = stop = None
    with ExitStack() as stack:
        try:
            with room_for_the_ending(run):
                while not stop:
                    stage = None
                    stack.close()
                    stage = stack.enter_context(prepare(run, admit))
                    stop = work(stage)
        except (Exception, Cancelled) as error:
            if isinstance(error, InputError) and not run.ledger.has_work and not run.stopper.interrupted:
                raise
            stop = named_stop(error, run)
        if stage:
            stop = save_and_judge(run, stage, stop)
    return write_receipt(run, stop)
