"""Running the checks with no model: on somebody else's patch, under the same rules and with the same receipt."""

from collections.abc import Callable
from pathlib import Path

from loopbox.agent.model import Remark
from loopbox.agent.stops import Stop
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.checks.feedback import details
from loopbox.record.applied import Applied
from loopbox.record.receipt import UNCOMMITTED, Receipt
from loopbox.record.store import RunFolder
from loopbox.settings.job import Job
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch, listed, too_large
from loopbox.workspaces.patch.diffs import as_written
from loopbox.workspaces.patch.prose import SkipKind, Skipped
from loopbox.workspaces.source import Source, check_branch, diff_from
from loopbox.workspaces.work_tree import Uncommitted, read_uncommitted

from .inputs import source_of
from .lifecycle import carry_out
from .run import Caller, Run, new_run, temporary_run
from .stage import Stage

_NOT_JUDGED: dict[SkipKind, str] = {
    "only_in": "Not judged, since the patch only names them: {}. diff -ruN includes new and deleted files.",
    "no_content": "Not judged, since the patch holds no content for it: {}.",
    "in_message": "Not judged, since it is quoted in a commit message or a cover letter: {}.",
    "as_text": "Read as text, and not as part of the patch: {}.",
}


def read_patch(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise InputError(f"Cannot read the patch {path}: {error.strerror}. Check the path.") from None
    if len(data) > most:
        raise too_large(most)
    return data


def verify_patch(
    job: Job,
    data: bytes | None,
    ref: str | None,
    caller: Caller,
    *,
    uncommitted: bool = False,
    name: str | None = None,
    begun: Callable[[RunFolder], None] = lambda folder: None,
) -> Receipt:
    """Judge the patch `data`, what merging the branch `ref` would change, or the user's own `uncommitted` work.

    `name` is that of the patch's file, or says where the branch is from. `begun` is told the run's folder first.
    """
    job = job_to_verify(job, data, ref, uncommitted=uncommitted)
    own_work = _read_work(job, caller) if uncommitted else None
    if own_work:
        job = job.model_copy(update={"ref": own_work.commit})

    given = (name or f"branch {ref}") if ref else name and f"patch {name}"
    with new_run(job, caller, "verify", judged=UNCOMMITTED if own_work else given) as run:
        begun(run.folder)
        if own_work:
            return carry_out(run, lambda stage: judged_as_it_is(run, stage, _patch_of_work(run, stage, own_work)))
        if ref:
            return _judge(run, lambda deadline: diff_of_branch(run, ref, deadline), exact=True)
        return judge_diff(run, data or b"", exact=False)


def job_to_verify(job: Job, data: bytes | None, ref: str | None, *, uncommitted: bool = False) -> Job:
    """Refuses bad input."""
    if (data is not None) + bool((ref or "").strip()) + uncommitted != 1:
        raise InputError("Name what to verify: one of --patch FILE, --from REF, --pr URL and --uncommitted.")
    if data is not None and not as_written(data).strip():
        raise InputError("The patch is empty. Check the command that made it.")
    if not (job.check or job.checks_file):
        raise InputError("There is nothing to verify the patch with. Add --auto, --check or --checks-file.")

    if ref:
        check_branch(Source(job.repo), ref)
        if not (job.ref or job.repo_in_image):  # What lies uncommitted in the checkout is no part of either branch.
            job = job.model_copy(update={"ref": "HEAD"})
    return job


def judged_as_it_is(run: Run, stage: Stage, patch: Patch) -> Stop:
    run.folder.save_patch(patch.data)
    judgement = stage.finish.judge(patch, stage.deadline)
    return Stop(
        "done", details(judgement.results) if judgement.verdict == "failed" else "No check objects to the patch."
    )


def _read_work(job: Job, caller: Caller) -> Uncommitted:
    """At once, so that the user may go on editing, and need not wait for a set-up to hear that there is none."""
    if job.repo_in_image:
        raise InputError("--uncommitted judges a checkout, and --repo-in-image takes its place. Give one.")
    with temporary_run(job, caller) as run:
        source, deadline = source_of(job, run.inputs, caller.exclude), Deadline(job.max_seconds, run.stopper)
        return read_uncommitted(source, run.folder.baseline, job.max_patch_size, deadline)


def _patch_of_work(run: Run, stage: Stage, work: Uncommitted) -> Patch:
    assert run.ledger.origin
    if unseen := set(work.withheld).difference(run.ledger.origin.withheld):
        run.emit(Remark(f"Not judged, since it is kept out of the box (see --include): {listed(unseen)}."))
    patch = work.patch(stage.baseline, run.job.max_patch_size, stage.deadline)
    record = Applied.new(run.id, patch.data, work.place.folder)  # So that what builds on it can be applied there.
    record.begin(patch.data)
    record.finish()
    return patch


def diff_of_branch(run: Run, ref: str, deadline: Deadline) -> bytes:
    job, origin = run.job, run.ledger.origin
    most, onto = job.max_patch_size, origin.commit if origin and not job.repo_in_image else None
    branch = diff_from(source_of(job, run.inputs), ref, deadline, onto=onto, max_bytes=most)
    if branch.outside:
        run.emit(Remark(f"Not judged, since it is outside --repo: what the branch does to {listed(branch.outside)}."))
    return branch.data


def judge_diff(run: Run, data: bytes, *, exact: bool) -> Receipt:
    """Carry out a verification that the caller has opened."""
    return _judge(run, lambda deadline: data, exact=exact)


def _judge(run: Run, read: Callable[[Deadline], bytes], *, exact: bool) -> Receipt:
    """`exact` is for a diff that git wrote against this very baseline."""
    restated, most = b"", run.job.max_patch_size

    def admit(baseline: Baseline) -> None:
        nonlocal restated
        skipped, deadline = list[Skipped](), Deadline(run.job.max_seconds, run.stopper)
        data = read(deadline)
        restated = baseline.adopt(data, exact=exact, max_bytes=most, deadline=deadline, skip=skipped.append).data
        for kind, warning in _NOT_JUDGED.items():
            if lines := [item.line for item in skipped if item.kind == kind]:
                run.emit(Remark(warning.format(listed(lines))))

    def work(stage: Stage) -> Stop:
        patch = stage.baseline.adopt(restated, exact=True, max_bytes=most, deadline=stage.deadline)
        return judged_as_it_is(run, stage, patch)

    return carry_out(run, work, admit)
