"""The job that every soak run does, and what must be true of its receipt. Nothing here asks loopbox's own code."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from tests.support.repos import git, make_repo
from tests.support.server import Request, Turn, use

Json = dict[str, Any]

# It needs room on the disk, and has an exit code of its own, so that a fault cannot pass for its verdict.
CHECK = "head -c 20000 /dev/zero > built && sleep 0.1 && { grep -qx fixed state.txt || exit 7; }"
_STEPS = [
    ("read_file", {"path": "state.txt"}, "broken"),
    ("run_command", {"cmd": "sleep 0.1 && seq 5000 > one && echo made-one"}, "made-one"),
    ("write_file", {"path": "state.txt", "content": "wrong\n"}, "6 bytes to state.txt"),
    ("done", {"summary": "Too early."}, "Not done"),
    ("run_command", {"cmd": "rm -f old.txt && chmod +x tool.sh && sleep 0.1 && echo made-two"}, "made-two"),
    ("write_file", {"path": "new/three", "content": "3\n" * 5000}, "bytes to new/three"),
    ("run_command", {"cmd": "echo fixed > state.txt && printf '\\0\\1' > four && echo made-four"}, "made-four"),
]
_LASTING_WORK = {"made-one": "one", "made-two": "old.txt", "bytes to new/three": "new/three", "made-four": "four"}
_KEPT = {"baseline.git", "lock", "patch.diff", "receipt.json", "trace.jsonl"}
_STATUS = {"done": 0, "interrupted": 130, "model_error": 3, "sandbox_error": 3}


class Untrue(Exception):
    """A promise was broken."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Untrue(otherwise)


def make_project(folder: Path) -> Path:
    filler = {f"src/{number}.txt": f"{number}\n" * 200 for number in range(40)}
    return Path(make_repo(folder, {"state.txt": "broken\n", "old.txt": "old\n", "tool.sh": "true\n", **filler}))


def careful_model(request: Request) -> Turn:
    """Takes the first step that it has not seen succeed, and never one that it has: lost work stays lost."""
    seen = "\n".join(request.results)
    tool, args = next(((tool, args) for tool, args, proof in _STEPS if proof not in seen), ("done", {"summary": "Ok."}))
    turn: Turn = use(tool, **args)
    return turn


def check_trace(events: list[Json]) -> None:
    for result in (r for event in events if event["type"] == "checked" for r in event["judgement"]["results"]):
        honest = result["why"] in (None, "exit code 7")
        require(honest, f"a fault was recorded as a check's verdict: {result['why']}: {result['output'][:200]!r}")
    turns = [event["turn"] for event in events if event["type"] == "replied"]
    require(turns == list(range(1, len(turns) + 1)), f"the trace has the turns {turns}")


def check_receipt(folder: Path, project: Path, status: int | None, events: list[Json]) -> Json:
    """`status` is the process's, unless a signal may have ended it after its receipt."""
    receipt: Json = json.loads((folder / "receipt.json").read_bytes())
    reason, verdict = receipt["stopped_because"], receipt["verdict"]
    require(status in (None, _STATUS.get(reason, 1)), f"{reason} came with exit status {status}")
    require(bool(receipt["refusal"]) == (reason != "done"), f"{reason} came with the refusal {receipt['refusal']!r}")
    changed, passes = _try_patch(project, folder / "patch.diff")
    require(verdict in ("unchecked", "passed" if passes else "failed"), f"{verdict}, but the check says otherwise")
    require(reason != "done" or verdict == "passed", f"done, but {verdict}")
    require(sorted(receipt["files_changed"]) == changed, f"files_changed is {receipt['files_changed']}, not {changed}")
    left = {path.name for path in folder.iterdir() if not path.match("laid-out-*.diff")} - _KEPT
    if "workspace" in left and "the work is kept in" in (receipt["refusal"] or ""):
        left.remove("workspace")  # A full disk, or a resume that was stopped before it could read it.
    else:
        results = "\n".join(event["result"]["text"] for event in events if event["type"] == "returned")
        lost = [path for proof, path in _LASTING_WORK.items() if proof in results and path not in changed]
        require(not lost, f"finished work on {lost} is not in the patch after {reason}")
    require(not left, f"left in the run's folder after {reason}: {sorted(left)}")
    return receipt


def _try_patch(project: Path, patch: Path) -> tuple[list[str], bool]:
    """The paths that it changes, and whether the check passes on it."""
    with tempfile.TemporaryDirectory() as copy:
        git(project, "clone", "-q", ".", copy)
        if patch.read_bytes():
            git(copy, "apply", "--index", str(patch))
        changed = git(copy, "diff", "--cached", "--name-only", "--no-renames").split()
        return sorted(changed), subprocess.run(["sh", "-c", CHECK], cwd=copy, check=False).returncode == 0
