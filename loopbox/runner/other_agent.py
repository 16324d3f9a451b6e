"""`--agent`: another agent works in the box, and reaches the model through the gateway. Its end asks to finish."""

from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace

from loopbox.agent import gateway, prompts
from loopbox.agent.events import Opened, Prompted
from loopbox.agent.gateway.meter import Meter
from loopbox.agent.gateway.server import Gateway
from loopbox.agent.gateway.upstream import Upstream
from loopbox.agent.messages import Reply
from loopbox.agent.model import Remark
from loopbox.agent.stops import Stop
from loopbox.base.deadline import POLL, Cancelled, Deadline, in_background
from loopbox.base.errors import SandboxError
from loopbox.base.text import count, cut, one_line
from loopbox.images.agents import PLACE, installing
from loopbox.images.docker import Progress
from loopbox.images.recipe import DEFAULT
from loopbox.images.resolve import resolve_image
from loopbox.sandbox.box import Result
from loopbox.settings.agents import AgentSetting, known_agents

from .disk import DiskQuota
from .generate import PROMPT_FILE, export_task
from .harness import Harness
from .stage import Stage

_NOT_FOUND = 127


def with_agent(stage: Stage, agent: AgentSetting, relay: Gateway, upstream: Upstream, progress: Progress) -> Stage:
    """Only the agent's box changes. Those of the checks have neither its programs nor the gateway."""
    policy, route = stage.policy, upstream.route
    variables = {
        "LOOPBOX_AGENT_DIR": PLACE,
        "LOOPBOX_MODEL": route.name,
        "LOOPBOX_PROVIDER": "anthropic" if route.wire == "anthropic" else "openai",
        "LOOPBOX_CONTEXT_WINDOW": str(upstream.window or ""),
    }
    own = [stage.fetch(installing(agent.packages, agent.python))] if agent.packages else []
    policy = replace(
        policy,
        env={**agent.env, **policy.env, **variables, **gateway.variables()},
        volumes=(*policy.volumes, *own),
        handlers={gateway.PORT: relay.handler},
        relay_image=resolve_image(stage.engine, DEFAULT, stage.deadline, progress),
    )
    return replace(stage, policy=policy)


class OtherAgent:
    def __init__(self, harness: Harness, name: str, agent: AgentSetting, meter: Meter, quota: DiskQuota) -> None:
        self.harness, self._name, self._agent, self._meter, self._quota = harness, name, agent, meter, quota
        self._job, self._transcript = harness.job, harness.ledger.transcript
        self._task = self._assignment = ""

    def take_up(self, task: str, instruction: str | None, deadline: Deadline, *, more_turns: bool) -> None:
        """Its session went with the last box, so it begins anew on the workspace as it is."""
        transcript = self._transcript
        whole = transcript.with_instructions(task) + (f"\n\n{instruction}" if instruction else "")
        self._open(whole, deadline, same_attempt=bool(transcript.opened))
        if instruction:
            self.harness.emit(Prompted(instruction, by="user"))
        self.harness.turns.resume(more_turns=more_turns)

    def begin(self, task: str, deadline: Deadline) -> None:
        self._open(task, deadline, same_attempt=False)
        self.harness.turns.restart()

    def work(self, deadline: Deadline) -> Stop | None:
        stop = self._rounds(deadline)
        return None if self._job.max_iters > 1 and stop.reason == "max_turns" else stop

    def _open(self, task: str, deadline: Deadline, *, same_attempt: bool) -> None:
        self._task, self._assignment = task, self.harness.assignment(task, deadline)
        self.harness.emit(Opened("", (), self._assignment, same_attempt, agent=self._name))

    def _rounds(self, deadline: Deadline) -> Stop:
        harness, prompt, resuming = self.harness, self._assignment, False
        rules = harness.rules()
        for _ in range(self._job.max_turns):  # An agent may never ask the model.
            turns = self._transcript.total_turns
            if isinstance(result := rules.before_turn() or self._run(prompt, resuming, deadline), Stop):
                return result
            self._quota.check()
            if result.exit_code or self._meter.failure:
                return self._after_failure(result, deadline)
            if not (objection := harness.objection(deadline, may_add_proof=not rules.before_turn())):
                return Stop("done", self._answer(result, asked=self._transcript.total_turns > turns))
            if objection.stop:
                return objection.stop
            harness.emit(Prompted(objection.text))
            resuming = self._agent.resumes and not result.replaced
            told = harness.mask(objection.text)
            prompt = told if resuming else prompts.another_round(self._assignment, told)
        ran = count(self._job.max_turns, "time")
        return Stop("max_turns", f"The agent ran {ran} without finishing. Resume the run, or raise --max-turns.")

    def _run(self, prompt: str, resuming: bool, deadline: Deadline) -> Result | Stop:
        harness, transcript, box = self.harness, self._transcript, self.harness.session.box
        script = (
            f"{export_task(harness.mask(self._task))}\n"
            f"export LOOPBOX_RESUMING={'1' * resuming} SHELL=$(command -v bash || command -v sh)\n"
            f"rm -rf {PROMPT_FILE}; cat >{PROMPT_FILE} || exit; exec <{PROMPT_FILE}\n{self._agent.command}"
        )
        stdin, synced = f"{prompt}\n".encode(errors="replace"), transcript.total_turns
        with self._meter.serving(harness.rules(), deadline) as working:
            running = in_background(lambda: box.run(script, timeout=1e9, deadline=working, stdin=stdin))
            try:
                while not wait([running], POLL).done:
                    if synced != transcript.total_turns:  # After each turn, so that a kill loses little work.
                        synced = transcript.total_turns
                        with suppress(SandboxError, Cancelled):
                            box.sync(deadline=working)
            finally:
                working.interrupt()
                wait([running])
        if isinstance(ending := self._meter.ending, Exception):
            raise ending
        return ending or running.result()

    def _after_failure(self, result: Result, deadline: Deadline) -> Stop:
        """The work of an agent that failed counts only if it made the checks go from failing to passing."""
        harness = self.harness
        said = _output(result, harness)
        how = "ran out of memory" if result.out_of_memory else f"ended with exit code {result.exit_code}"
        if result.exit_code:
            harness.emit(Remark(f"The agent {how}:\n{said}".strip()))
        if harness.finish.has_checks and not harness.objection(deadline) and harness.ledger.turned_green:
            return Stop("done", "The agent did not end well, but the checks went from failing to passing.")
        if self._meter.failure:
            raise self._meter.failure
        remedy = "Raise --memory." if result.out_of_memory else "Resume the run, or correct the agent."
        if result.exit_code == _NOT_FOUND:
            names = ", ".join({**known_agents(), **self._job.agents})
            remedy = f"Its program is not in the box, or needs an image with glibc. The named agents are {names}."
        return Stop("tool_error", f"The agent {how} ({one_line(said[-300:], 300)}). {remedy}")

    def _answer(self, result: Result, *, asked: bool) -> str:
        last = self._transcript.messages[-1]
        words = last.text.strip() if asked and isinstance(last, Reply) else ""
        return words or ("The agent has finished." if asked else _output(result, self.harness))


def _output(result: Result, harness: Harness) -> str:
    """Masked before it is cut."""
    texts = (harness.mask(stream.text(100_000)).strip() for stream in (result.stdout, result.stderr))
    return "\n".join(cut(text, 1500) for text in texts if text)
