"""The words in a tool's result that loopbox reads back, each beside its reader.

A trace holds only the text that the model saw, so views and replays must find these facts in it. Stored runs keep the
wording that they were made with: a reader must go on knowing it.
"""

import re

from loopbox.agent.messages import ToolResult
from loopbox.base.text import cut
from loopbox.sandbox.box import Background

_STARTED = re.compile(r"Started background job (\d+), with its output in (\S+)\. ")
_ENDED = re.compile(r"^Background job (\d+) \(.{0,100}?\) ended with exit code -?\d+", re.MULTILINE | re.DOTALL)
_CUT = re.compile(r"\n\[(?:\.\.\.|lines) ")


def job_started(job: Background) -> str:
    return (
        f"Started background job {job.id}, with its output in {job.log}. You will be told when it ends. "
        f"To stop it: kill -- -{job.id}"
    )


def read_job_started(result: ToolResult) -> tuple[str, str] | None:
    """The background job's id and its log."""
    found = _STARTED.match(result.text)
    return (found[1], found[2]) if found else None


def job_ended(job: Background, output: str) -> str:
    return (
        f"Background job {job.id} ({cut(job.command, 100)}) ended with exit code {job.exit_code}. "
        f"The end of {job.log}:\n{output}"
    )


def read_jobs_ended(text: str) -> dict[str, str]:
    """By each background job's id, the sentence that says how it ended."""
    return {found[1]: found[0] for found in _ENDED.finditer(text)}


def timed_out(seconds: float) -> str:
    """The second line of a command's result, after its exit code."""
    return f"timed out after {seconds:g} s and was killed; pass a longer timeout, or use background"


def has_timed_out(result: ToolResult) -> bool:
    return result.exit_code is not None and result.text.partition("\n")[2].startswith("timed out")


def blocked(reason: str) -> str:
    return f"BLOCKED: {reason}"


def was_blocked(result: ToolResult) -> bool:
    return not result.ok and result.text.startswith("BLOCKED")


def excerpt(lines: str, first: int, last: int, total: int, note: str) -> str:
    return f"{lines}\n[lines {first}-{last} of {total}.{note}]"


def before_cut(text: str) -> str:
    """All of a result, or as much as comes before it was cut or its excerpt ends."""
    return _CUT.split(text, maxsplit=1)[0]
