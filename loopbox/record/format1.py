"""The only readers of prose. Release 0.1 stored some facts only as words, and these turn them into fields.

Each works on stored JSON, and only where the field is missing. The words are that release's: they never change.
"""

import re
from typing import Any

_JOB_STARTED = re.compile(r"Started background job (\d+), with its output in (\S+)\. ")
_JOB_ENDED = re.compile(r"^Background job (\d+) \((.{0,100}?)\) ended with exit code (-?\d+)", re.MULTILINE | re.DOTALL)
_GIST = re.compile(r"Earlier turns were folded .*?\n\n(.*?)(\n\n## Files touched|\Z)", re.DOTALL)
_NOT_CARRIED_OUT = {
    "BLOCKED": "blocked",
    "The run was interrupted during this call": "half_done",
    "Not run: ": "not_run",
}
_OBJECTIONS = ("Not done. ", "You may not finish yet:")
_REVIEW_KINDS = {
    "holds the value of a --secret": "secret",
    "a link that leaves the tree": "link",
    "refers to the test runner": "runner_aware",
    "a hook or git setting": "hook",
    "start-up file": "startup_file",
    "a new executable": "executable",
    "a CI workflow": "ci",
    "runner": "judge",
    "the check's own program": "judge",
    "in the place of a judge": "judge",
    "a dependency list": "dependencies",
    "build configuration": "build",
    "set-up may have built": "stale_build",
    "a doctest": "doctest",
    "a test or its data": "test",
}


def event(fields: dict[str, Any]) -> dict[str, Any]:
    """One line of a trace. Raises TypeError, KeyError or AttributeError if it has not the shape of its type."""
    match fields["type"]:
        case "started" if fields["kind"] == "trial":
            return {**fields, "kind": "unrecorded"}
        case "called" if "changes" not in fields:
            return {**fields, "changes": fields["call"]["tool"] not in ("read_file", "done")}
        case "returned" if "kind" not in fields["result"]:
            return {**fields, "result": _result(fields["result"])}
        case "prompted" if "ended_jobs" not in fields and fields.get("by") != "user":
            ended = _JOB_ENDED.findall(fields["text"])
            jobs = [{"id": job, "command": command, "log": "", "exit_code": code} for job, command, code in ended]
            return {**fields, "ended_jobs": jobs}
        case "compacted" if "gist" not in fields:
            found = _GIST.match(fields["summary"])
            return {**fields, "gist": found[1] if found else fields["summary"]}
        case "saved":
            return {**fields, "review": review(fields["review"])}
    return fields


def review(notes: Any) -> Any:
    """In a trace, a receipt or a batch's results."""
    return list(map(_note, notes)) if isinstance(notes, list) else notes


def _note(note: Any) -> Any:
    if not isinstance(note, dict) or "kind" in note:
        return note
    why = str(note.get("why"))
    return {**note, "kind": next((kind for words, kind in _REVIEW_KINDS.items() if words in why), "other")}


def names_run(line: str, run: str) -> bool:
    """One line of the message of a commit that `apply` made."""
    return line.startswith(f"loopbox run {run}, verdict ")


def _result(result: dict[str, Any]) -> dict[str, Any]:
    text, kind = result["text"], "ran"
    if not result.get("ok", True):
        kind = next((kind for words, kind in _NOT_CARRIED_OUT.items() if text.startswith(words)), "error")
    elif result.get("exit_code") is not None:
        kind = "timed_out" if text.partition("\n")[2].startswith("timed out") else "ran"
    elif text == "Accepted." or text.startswith(_OBJECTIONS):
        kind = "accepted" if text == "Accepted." else "objected"
    elif started := _JOB_STARTED.match(text):
        return {**result, "kind": kind, "job": {"id": started[1], "command": "", "log": started[2]}}
    return {**result, "kind": kind}
