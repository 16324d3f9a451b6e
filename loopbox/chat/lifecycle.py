"""A chat from its start to its receipt, on a new run or an earlier one."""

from collections.abc import Callable
from dataclasses import replace

from loopbox.agent.stops import FINISHED, Stop
from loopbox.base.errors import InputError
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.runner.agents import conversation_for
from loopbox.runner.lifecycle import carry_out
from loopbox.runner.resume import reopened, require_resumable
from loopbox.runner.run import Caller, Run, new_run
from loopbox.runner.stage import Stage
from loopbox.settings.agents import OWN
from loopbox.settings.config import Options, changed
from loopbox.settings.job import Job

from .chat import Chat

Talk = Callable[[Chat], Stop | None]
"""Steers until the end. It returns None once the chat has `moved`, and is then called with the next one."""


def start_chat(job: Job, caller: Caller, talk: Talk) -> Receipt:
    """The patch is saved and checked as in any run."""
    _require_model(job.generate, job.agent)
    with new_run(job, caller, "chat") as run:
        return _run_chat(run, talk, None)


def reopen_chat(
    folder: RunFolder, changes: Options, caller: Caller, talk: Talk, *, users: Options, trust: bool
) -> Receipt:
    """Go on with a run's conversation and patch, as `resume` would."""
    ledger = folder.ledger()
    require_resumable(ledger)
    options = changed(ledger.started.job, changes)
    _require_model(options.get("generate"), options.get("agent"))
    with reopened(folder, ledger, changes, replace(caller, attended=True), users=users, trust=trust) as run:
        return _run_chat(run, talk, ledger.stop if ledger.stop and ledger.stop.reason in FINISHED else None)


def _require_model(generate: object, agent: object) -> None:
    if agent not in (None, OWN):
        raise InputError(f"A chat steers loopbox's own loop, and not another agent. Give --agent {OWN}.")
    if generate:
        raise InputError("A chat needs a model, and `generate` takes the model's place. Give --model.")


def _run_chat(run: Run, talk: Talk, last_stop: Stop | None) -> Receipt:
    def work(stage: Stage) -> Stop | None:
        nonlocal last_stop
        with stage.session_after_first_checks() as session, open_conversation(stage, session) as agent:
            chat = Chat(run, stage, agent)
            chat.last_stop = last_stop
            stop, last_stop = talk(chat), chat.last_stop
            return stop

    with conversation_for(run) as open_conversation:
        return carry_out(run, work)
