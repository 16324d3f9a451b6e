"""Which agent a job gets, and putting it together."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial

from loopbox.agent.context import Budget, result_limit
from loopbox.agent.model import Model, Remark
from loopbox.agent.plan import Plan
from loopbox.agent.tools.box import BoxTools
from loopbox.agent.tools.sources import ToolSource, open_tools
from loopbox.base.deadline import Cancelled, Deadline, close_when_ready, in_background
from loopbox.base.errors import InputError, ModelError
from loopbox.base.text import one_line
from loopbox.record.events import Connected
from loopbox.settings.agents import AgentSetting
from loopbox.settings.job import Job
from loopbox.settings.mcp import read_servers

from .attempts import Agent
from .briefing import Briefing, repository_notes
from .conversation import Conversation
from .generate import CommandAgent
from .guided.agent import ModelAgent
from .harness import Harness
from .inputs import endpoint_of
from .run import Run
from .session import Session
from .stage import Stage

OpenAgent = Callable[[Stage], AbstractContextManager[Agent]]
OpenConversation = Callable[[Stage, Session], AbstractContextManager[Conversation]]


def agent_for(run: Run) -> OpenAgent:
    if other := run.job.other_agent:
        return _other_for(run, other)
    return partial(_open_command, run, run.job.generate) if run.job.generate else partial(_open_model, run)


@contextmanager
def _open_model(run: Run, stage: Stage) -> Iterator[Agent]:
    with (
        conversation_for(run) as open_conversation,
        stage.session_after_first_checks() as session,
        open_conversation(stage, session) as conversation,
    ):
        yield ModelAgent(conversation)


@contextmanager
def conversation_for(run: Run) -> Iterator[OpenConversation]:
    @contextmanager
    def open_conversation(stage: Stage, session: Session) -> Iterator[Conversation]:
        model = get_model(stage.deadline)
        budget, scripted = Budget(run.job.context_budget, model), model is ready
        run.emit(Connected(model.name, budget.tokens, scripted))
        with _harness(run, stage, session, lambda: budget.tokens) as (harness, box_tools):
            yield Conversation(
                harness, budget, stage.quota, box_tools.commands.ended_jobs, scripted=scripted, attended=run.attended
            )

    ready = run.caller.model or (None if run.inputs.plan is None else Plan(run.inputs.plan, run.ledger.played))
    with _connecting(run, ready) as get_model:
        yield open_conversation


@contextmanager
def _open_command(run: Run, command: str, stage: Stage) -> Iterator[Agent]:
    with stage.session_after_first_checks() as session:
        run.emit(Connected("generate", run.job.context_budget, scripted=True))
        with _harness(run, stage, session, lambda: run.job.context_budget) as (harness, _):
            yield CommandAgent(harness, command, run.job.max_seconds)


def _other_for(run: Run, agent: AgentSetting) -> OpenAgent:
    """An endpoint that does not speak the agent's wire is refused now, before a set-up is paid for."""
    from loopbox.agent.gateway.meter import Meter
    from loopbox.agent.gateway.server import Gateway
    from loopbox.agent.gateway.upstream import reach

    from .other_agent import OtherAgent, with_agent

    job, name = run.job, run.mask(one_line(run.job.agent or "", 60))
    with open_tools(run.caller.tools) as tools:
        if tools:
            raise InputError("Your own tools are for loopbox's own loop, and with --agent another makes the calls.")
    if unused := job.for_own_loop():
        run.emit(Remark(f"With --agent, these settings have no effect: {', '.join(unused)}."))
    get_upstream = cache(
        lambda: reach(endpoint_of(job), name, agent.wires, Deadline(job.max_seconds, run.stopper), run.emit)
    )
    if not (job.skip_if_passing or run.ledger.has_work):
        with suppress(ModelError, Cancelled):  # These come again below, where they get a receipt.
            get_upstream()

    @contextmanager
    def open_other(stage: Stage) -> Iterator[Agent]:
        upstream, meter = get_upstream(), Meter(run.transcript, run.emit)
        gateway = Gateway(upstream, meter, job.gateway_allow, run.secrets.values())
        with with_agent(stage, agent, gateway, upstream, run.busy).session_after_first_checks() as session:
            run.emit(Connected(upstream.route.given or upstream.route.name, 0, agent=name, agent_version=agent.version))
            with _harness(
                run, stage, session, lambda: min(job.context_budget, upstream.window or job.context_budget)
            ) as (harness, _):
                yield OtherAgent(harness, name, agent, meter, stage.quota)

    return open_other


@contextmanager
def _harness(run: Run, stage: Stage, session: Session, budget: Callable[[], int]) -> Iterator[tuple[Harness, BoxTools]]:
    job = run.job
    box_tools = BoxTools(lambda: session.box, job.command_timeout, lambda: result_limit(budget()), run.mask)
    briefing = Briefing(
        job=job,
        inputs=run.inputs,
        baseline=stage.baseline,
        workdir=session.box.workdir,
        protected=stage.finish.checker.protect.patterns,
        services=stage.prepared.services,
        repository_notes=repository_notes(stage.baseline, run.emit),
        attended=run.attended,
        mask=run.mask,
    )
    sources = [box_tools.source(read_only=job.read_only), *run.caller.tools]
    with open_tools([*sources, *_mcp_tools(job, stage.deadline)]) as tools:
        harness = Harness(
            job=job,
            ledger=run.ledger,
            emit=run.emit,
            mask=run.mask,
            session=session,
            finish=stage.finish,
            hooks=stage.hooks,
            briefing=briefing,
            tools=tools,
            confirm=run.caller.confirm,
            budget=budget,
        )
        yield harness, box_tools


def _mcp_tools(job: Job, deadline: Deadline) -> list[ToolSource]:
    if not job.mcp_config:
        return []
    from loopbox.agent.tools.mcp.client import server_tools

    servers = read_servers(job.mcp_config)
    return [server_tools(servers, job.command_timeout, deadline, read_only=job.read_only)]


@contextmanager
def _connecting(run: Run, ready: Model | None) -> Iterator[Callable[[Deadline], Model]]:
    """Importing an SDK takes a second or two, so it goes on while the box starts and the first checks run."""
    if ready:
        yield lambda deadline: ready
        return

    def connect() -> Model:
        from loopbox.agent.models.client import connect

        return connect(endpoint_of(job), Deadline(job.max_seconds, wanted), run.emit, run.caller.pause)

    job, wanted = run.job, Deadline(parent=run.stopper)
    connecting = in_background(connect)
    try:
        yield lambda deadline: deadline.result(connecting)
    finally:
        wanted.interrupt()
        close_when_ready(connecting)
