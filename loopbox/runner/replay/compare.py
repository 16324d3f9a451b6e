"""Running a run's calls again on its baseline, with no model, to see whether the same patch and verdict come out.

Only the patch and the verdict decide. Output is full of times and addresses, so it serves only to say where a replay
that did differ went its own way. The run's folder is only read, and the replay's own is apart from the runs.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from loopbox.agent.messages import Call
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.checks.results import Judgement, Verdict
from loopbox.record.events import Copied, Inputs
from loopbox.record.ledger import Ledger
from loopbox.record.store import RunFolder
from loopbox.runner.mounts import copy_mounts
from loopbox.runner.prepare import prepare
from loopbox.runner.run import Caller, Run, temporary_run
from loopbox.runner.stage import Stage
from loopbox.settings.config import Options
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.store.foreign import copy_recorded

from .player import Difference, Played, Player, named
from .recording import read_script
from .settings import job_for_replay

_SYNCED = "Only what came after the last /sync was played. The baseline from before it is not kept."
_BY_AGENT = "Another agent's calls cannot be run again. The patch that they led to was laid out as it is."
_BY_HAND = "What was typed in the shell is not recorded. The patch that it led to was laid out as it is."


@dataclass(frozen=True)
class Replay:
    id: str
    same: bool
    calls: int
    same_patch: bool | None
    """None if the run has no patch to compare: it is live, or was killed. Exit codes then decide."""
    recorded_verdict: Verdict
    verdict: Verdict
    first_difference: Difference | None
    notes: tuple[str, ...]


def replay(folder: RunFolder, given: Options, caller: Caller, *, trust: bool = False) -> Replay:
    ledger = folder.ledger()
    if not ledger.origin or not ledger.prepared:
        raise InputError(f"The run {one_line(ledger.started.id)} never had a box, so there is nothing to replay.")
    script, recorded = read_script(folder), _recorded_patch(folder, ledger)
    with _prepared(folder, ledger, given, caller, trust) as (run, stage):
        finish, deadline = stage.finish, stage.deadline
        differences = _in_checks(0, "before the work", ledger.before, finish.before(deadline)) if ledger.before else []
        if ledger.started.kind == "verify":
            run.folder.save_patch(recorded or b"")
            patch, played = stage.workspace.patch(deadline), Played()
        else:
            with closing(stage.open_session(deadline)) as session:
                played = Player(session, run.job, run.emit, run.mask, deadline).play(script)
            patch = stage.workspace.patch(deadline, leave_out_large=True)
        judged = ledger.after if recorded is not None else None
        judgement = finish.judge(patch, deadline) if judged else Judgement(verdict="unchecked")

    was: Verdict = judged.verdict if judged else "unchecked"
    same_patch = None if recorded is None else recorded == patch.data
    differences += played.differences
    same = not differences if same_patch is None else same_patch and judgement.verdict == was
    differences += played.blame(recorded or b"", patch.data) if same_patch is False else ()
    differences += _in_checks(None, "on the patch", judged, judgement) if judged else []
    first = min(differences, key=lambda found: (found.turn is None, found.turn), default=None)
    notes = _notes(played.unrepeatable, ledger.prepared.image, stage.prepared.image)
    notes += (_SYNCED,) if ledger.synced_at else ()
    notes += (_BY_HAND,) if ledger.started.ancestors and not ledger.synced_at else ()
    notes += (_BY_AGENT,) if ledger.transcript.relayed or ledger.transcript.other_agent else ()
    return Replay(ledger.started.id, same, played.calls, same_patch, was, judgement.verdict, first, notes)


def _recorded_patch(folder: RunFolder, ledger: Ledger) -> bytes | None:
    if not (ledger.stop and ledger.saved and ledger.saved.patch):
        return None
    if Patch(data := folder.patch()).digest != ledger.saved.patch:
        raise InputError(f"The patch file in {folder.path} is not the one that the run saved. Restore it.")
    return data


@contextmanager
def _prepared(
    folder: RunFolder, ledger: Ledger, given: Options, caller: Caller, trust: bool
) -> Iterator[tuple[Run, Stage]]:
    job = job_for_replay(folder, ledger, given, trust=trust)
    assert ledger.origin
    with temporary_run(job, caller, Inputs(ledger.started.inputs.checks)) as run:
        copy_recorded(folder.baseline, run.folder.baseline, run.stopper)
        copy_mounts(folder, run.folder, job)
        run.emit(Copied(ledger.origin))
        with prepare(run) as stage:
            yield run, stage


def _in_checks(turn: int | None, when: str, recorded: Judgement, now: Judgement) -> list[Difference]:
    passed = {result.id: result.passed for result in recorded.results}
    differences = []
    for result in now.results:
        if passed.get(result.id, True) != result.passed:
            outcome = "passes, and failed in the run" if result.passed else f"now fails: {one_line(result.why or '')}"
            differences.append(Difference(turn, f"{when}, the check {one_line(result.id)} {outcome}"))
    return differences


def _notes(unrepeatable: Sequence[tuple[int, Call]], recorded_image: str, image: str) -> tuple[str, ...]:
    notes = [
        f"Turn {turn}: {named(call)} was not run again, as it was cut off or is no tool of the box."
        for turn, call in unrepeatable
    ]
    if image != recorded_image:
        notes.append(f"The image is {one_line(image)}, and the run's was {one_line(recorded_image)}.")
    return tuple(notes)
