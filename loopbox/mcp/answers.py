"""What a caller is told of a command and of a run: masked, bounded, and without the content of a hidden check."""

from contextlib import closing
from typing import Any

from loopbox.base.text import cut, one_line
from loopbox.record.store import RunFolder
from loopbox.report.history import read_history, state_of
from loopbox.report.markdown import run_markdown
from loopbox.runner.prepare import unrecorded
from loopbox.runner.run import Caller
from loopbox.settings.job import Job

Answer = dict[str, Any]
_LONGEST_OUTPUT = 20_000
_MOST_FILES = 100


def of_command(job: Job, command: str, caller: Caller) -> Answer:
    with unrecorded(job, caller) as (run, stage), closing(stage.open_session(stage.deadline)) as session:
        result = session.box.run(command, timeout=job.command_timeout, deadline=stage.deadline, keep=1 << 20)
        changed = session.patch(stage.deadline, leave_out_large=True).paths
        out, err = (cut(run.mask(one.text(1 << 21)), _LONGEST_OUTPUT) for one in (result.stdout, result.stderr))
        return {
            "state": "ended",
            "exit_code": result.exit_code,
            "stdout": out,
            "stderr": err,
            "timed_out": result.timed_out,
            "changes_thrown_away": [run.mask(one_line(path, 300)) for path in list(changed)[:_MOST_FILES]],
        }


def of_run(folder: RunFolder) -> Answer:
    if (state := state_of(folder)) != "ended":
        return {"id": folder.path.name, "state": state}
    history = read_history(folder)
    fields = history.receipt.model_dump(include={"verdict", "stopped_because", "turns"})
    files = [one_line(path, 300) for path in history.receipt.files_changed[:_MOST_FILES]]
    return {"id": folder.path.name, "state": state, **fields, "files_changed": files, "report": run_markdown(history)}
