"""Tries each thing that a run needs, in the order that a run needs it. Every failure comes with its remedy."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from loopbox.agent.messages import Page, Prompt, ToolResult
from loopbox.agent.model import Listener, Model
from loopbox.agent.models.client import connect as connect_model
from loopbox.agent.models.endpoint import KEY_VARIABLES
from loopbox.agent.tools.tool import tool
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, LoopboxError, ModelError, SandboxError
from loopbox.base.text import one_line
from loopbox.runner.inputs import endpoint_of
from loopbox.runner.prepare import unrecorded
from loopbox.runner.run import Caller
from loopbox.sandbox.engines import connect
from loopbox.settings.job import Job, having
from loopbox.settings.traits import Trait

_SMALLEST_ROOM = 2000
_MODEL_TIME = 300


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool
    text: str


Examination = Iterator[Diagnosis | str]
"""Yields the subject that it is about to try, then what it found. It raises to fail that subject."""


def examine(job: Job, caller: Caller, listen: Listener) -> Iterator[Diagnosis]:
    """The box and the model are tried apart, so that a fault in one does not hide a fault in the other."""
    for steps in (_box(job, caller), _model(job, Deadline(_MODEL_TIME, caller.deadline), listen)):
        subject = ""
        try:
            for step in steps:
                if isinstance(step, Diagnosis):
                    yield step
                else:
                    subject = step
        except LoopboxError as error:
            yield Diagnosis("key" if _about_the_key(error) else subject, False, str(error))
        except Cancelled:
            caller.deadline.check()
            yield Diagnosis(subject, False, "It did not answer in time. Check that it is running and not overloaded.")


def _about_the_key(error: LoopboxError) -> bool:
    if isinstance(error, InputError):
        return error.setting in KEY_VARIABLES
    return isinstance(error, ModelError) and error.kind == "key"


def _box(job: Job, caller: Caller) -> Examination:
    yield "git"
    if not shutil.which("git"):
        raise SandboxError("git is not on PATH. Install it.")
    yield "engine"
    connect(job.engine).close()
    yield Diagnosis("engine", True, job.engine)
    with ExitStack() as stack:
        yield "image"
        source = stack.enter_context(tempfile.TemporaryDirectory())
        Path(source, "in").write_text("through")
        # What the settings say of a project, its checks or its hooks does not fit this one file.
        sample = Job(repo=source, **{name: getattr(job, name) for name in having(Trait.BOX)})
        _, stage = stack.enter_context(unrecorded(sample, caller))
        yield Diagnosis("image", True, stage.prepared.image)
        yield "command"
        session = stack.enter_context(closing(stage.open_session(stage.deadline)))
        result = session.box.run("id -u", timeout=30, deadline=stage.deadline)
        if result.exit_code:
            raise SandboxError(f"`id -u` failed in the box: {result.stderr.text(300)} Try the default image.")
        yield Diagnosis(
            "command", True, f"ran as uid {result.stdout.text(50).strip()} in {result.seconds * 1000:.0f} ms"
        )
        yield "mount"
        result = session.box.run("cp in out", timeout=30, deadline=stage.deadline)
        if session.patch(stage.deadline).paths != ("out",):
            remedy = "Check --user, and that the engine may share LOOPBOX_HOME."
            raise SandboxError(f"A file did not make it through the box. {result.stderr.text(300)} {remedy}")
        yield Diagnosis("mount", True, "a file went into the box and came back")


def _model(job: Job, deadline: Deadline, listen: Listener) -> Examination:
    yield "endpoint"
    with closing(connect_model(endpoint_of(job), deadline, listen)) as model:
        page = Page("Use the tools you are given.", (tool(run_command).spec,), (Prompt("Run the command `date`."),))
        reply = model.ask(page, deadline, listen)
        yield Diagnosis("endpoint", True, f"{model.name} answers")
        yield Diagnosis("key", True, "accepted, or none is needed")
        yield _window(model)
        yield "tool call"
        if not reply.calls or any(call.problem or call.tool != "run_command" for call in reply.calls):
            if model.size == "small":
                limit = "so it can be guided to mend failing tests, but cannot chat or do other work"
                yield Diagnosis("tool call", True, f"none was made; the model is small, {limit}")
                return
            remedy = f"Try {'' if model.in_text else '--tool-format text, or '}a model that was trained to call tools."
            raise ModelError(f"The model made no usable call; it said {one_line(reply.text)!r}. {remedy}")
        results = (ToolResult(call.id, "This was a test, so nothing ran. Say OK.") for call in reply.calls)
        model.ask(Page(page.system, page.tools, (*page.messages, reply, *results)), deadline, listen)
        yield Diagnosis("tool call", True, "the model made a call, and took its result")


def _window(model: Model) -> Diagnosis:
    if model.room is None:
        return Diagnosis("window", True, "not told; loopbox learns it at the first overflow, or from --context-window")
    text = f"{model.room:,} tokens for the prompt"
    if model.room < _SMALLEST_ROOM:
        remedy = "Serve at least 4,096: OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp, --max-model-len for vLLM."
        return Diagnosis("window", False, f"Only {text}. {remedy}")
    return Diagnosis("window", True, text)


def run_command(cmd: str) -> None:
    """Run a shell command."""
