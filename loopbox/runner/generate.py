"""`--generate`: an agent that is one command. An attempt runs it once, and then asks to finish.

Its steps are ordinary calls in the trace, so hooks, reports, `resume` and `replay` need not know of it.
"""

import re
import shlex

from loopbox.agent.events import Replied
from loopbox.agent.messages import Call, Prompt, Reply, ToolResult, Usage
from loopbox.agent.model import Remark
from loopbox.agent.recovery import settle
from loopbox.agent.steps import Steps
from loopbox.agent.stops import FINISHED, Stop
from loopbox.base.deadline import Deadline
from loopbox.base.text import cut, one_line

from .harness import Harness

PROMPT_FILE = "/tmp/loopbox-prompt.md"
_LONGEST_VARIABLE = 30_000
"""Characters. Linux refuses to start a program that has a variable of over 128 KiB."""


def export_task(task: str) -> str:
    """The line of shell that tells a command or another agent its task, and where the whole prompt is."""
    value = shlex.quote(task.replace("\0", "")[:_LONGEST_VARIABLE])
    return f"export LOOPBOX_TASK={value} LOOPBOX_PROMPT_FILE={PROMPT_FILE}"


class CommandAgent:
    def __init__(self, harness: Harness, command: str, timeout: float) -> None:
        self.harness, self._command, self._timeout = harness, command, timeout
        self._transcript = harness.ledger.transcript

    def begin(self, task: str, deadline: Deadline) -> None:
        self.harness.brief(task, deadline)

    def take_up(self, task: str, instruction: str | None, deadline: Deadline, *, more_turns: bool) -> None:
        # A command cannot go on where a model left off, and has to run again to follow an instruction.
        if not self._transcript.opened or instruction or self._transcript.turns > 1 or self._transcript.other_agent:
            self.begin(task, deadline)
        settle(self._transcript, self.harness.emit, instruction)

    def work(self, deadline: Deadline) -> Stop | None:
        """The work of a command that failed counts only if it made the checks go from failing to passing."""
        harness, transcript = self.harness, self._transcript
        if not transcript.turns:
            harness.emit(Replied(transcript.total_turns + 1, Reply(calls=self._calls(), usage=Usage(cost_usd=0))))
        tools = harness.toolbox("off", deadline)
        stop = Steps(transcript, tools, harness.rules(), harness.emit, lambda: harness.objection(deadline)).run()
        results = (message for message in transcript.messages if isinstance(message, ToolResult))
        if failure := next(filter(self._failed, results), None):
            harness.emit(Remark(f"The --generate command failed:\n{cut(failure.text, 1500)}"))
            if stop and stop.reason in FINISHED and not harness.ledger.turned_green:
                return Stop("tool_error", _complaint(failure))
        return stop

    def _failed(self, result: ToolResult) -> bool:
        fine = result.exit_code is None or result.exit_code in self.harness.job.generate_ok
        return not (result.ok and fine) or result.kind == "timed_out"

    def _calls(self) -> tuple[Call, ...]:
        messages = self._transcript.messages
        prompts = [message.text.replace("\0", "") for message in messages if isinstance(message, Prompt)]
        script = (
            f"# {one_line(self._command, 70)}\n"  # What the live view shows.
            f"{export_task(prompts[0])}\nexec <{PROMPT_FILE}\n{self._command}"
        )
        steps: list[tuple[str, dict[str, object]]] = [
            ("write_file", {"path": PROMPT_FILE, "content": "\n\n".join(prompts) + "\n"}),
            ("run_command", {"cmd": script, "timeout": self._timeout}),
            ("done", {"summary": f"Ran {self._command}"}),
        ]
        return tuple(Call(f"call_{len(messages)}_{tool}", tool, args) for tool, args in steps)


def _complaint(failure: ToolResult) -> str:
    said = one_line(re.sub(r"(?m)^--- std(out|err) ---$", "", failure.text), 300)
    may_be_fine = failure.kind == "ran" and failure.exit_code is not None and failure.exit_code < 126
    remedy = ", or name the exit code in --generate-ok if it means success" if may_be_fine else ""
    return f"The --generate command failed ({said}). Correct it{remedy}."
