"""Running the checks with no model: on somebody else's patch, under the same rules and with the same receipt."""

from pathlib import Path

from loopbox.agent.stops import Stop
from loopbox.base.errors import InputError
from loopbox.record.receipt import Receipt
from loopbox.settings.job import Job
from loopbox.workspaces.patch import too_large
from loopbox.workspaces.source import diff_from

from .inputs import source_of
from .lifecycle import carry_out
from .run import Caller, new_run
from .stage import Stage


def read_patch(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise InputError(f"Cannot read the patch {path}: {error.strerror}. Check the path.") from None
    if len(data) > most:
        raise too_large(most)
    return data


def verify_patch(job: Job, data: bytes | None, ref: str | None, caller: Caller) -> Receipt:
    """Judge the patch `data`, or what the branch `ref` changed."""
    if (data is None) == (not (ref or "").strip()):
        raise InputError("Name what to verify: either --patch FILE or --from REF.")
    if data is not None and not data.strip():
        raise InputError("The patch is empty. Check the command that made it.")
    if not (job.check or job.checks_file):
        raise InputError("There is nothing to verify the patch with. Add --check or --checks-file.")

    def work(stage: Stage) -> Stop:
        most, deadline = job.max_patch_size, stage.deadline
        given = diff_from(source_of(job, run.inputs), ref, deadline, max_bytes=most) if ref else data or b""
        patch = stage.baseline.adopt(given, max_bytes=most, deadline=deadline)
        run.folder.save_patch(patch.data)
        judgement = stage.finish.judge(patch, deadline)
        return Stop("done", judgement.feedback if judgement.verdict == "failed" else "No check objects to the patch.")

    with new_run(job, caller, "verify") as run:
        return carry_out(run, work)
