"""Moving a run onto its source as that is now, so that the user's own edits are baseline and no part of the patch.

The new baseline, the patch on it and the events that tell of both are made apart. One rename then decides the matter,
and `finish_sync` does the rest, after a kill too.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.folders import write_whole
from loopbox.base.tree import remove_copy
from loopbox.record.events import Entry, Saved, Synced, from_line, to_line
from loopbox.record.store import RunFolder
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch, listed
from loopbox.workspaces.patch.apply import plan_apply
from loopbox.workspaces.patch.merge import Conflict
from loopbox.workspaces.patch.scratch import Scratch, scratch_for
from loopbox.workspaces.source import Origin
from loopbox.workspaces.source.listing import LocalFolder, locate
from loopbox.workspaces.store.foreign import rebuild
from loopbox.workspaces.store.layers import overlay

from .ending import described, note_laid_out
from .inputs import source_of
from .run import Run
from .secrets import masked
from .stage import Stage
from .workspace import scratch_name

_PATCH, _EVENTS = "patch.diff", "events.jsonl"


@dataclass(frozen=True)
class Rebased:
    folder: Path
    origin: Origin
    taken_in: tuple[str, ...]
    """The paths that the user has changed."""


def rebase(
    run: Run, stage: Stage, patch: Patch, applied: Callable[[Scratch, LocalFolder], bytes], deadline: Deadline
) -> Rebased | None:
    """The source with what it still lacks of `patch`, given what was `applied` to it. None if the user changed nothing.

    This leaves the run as it is. It takes a rename of the result's folder to `RunFolder.synced`.
    """
    origin, folder = run.ledger.origin, scratch_name(run.folder)
    assert origin
    place = _checkout(run, origin)
    source = source_of(run.job, run.inputs, (run.folder.path, *run.caller.exclude))
    try:
        new, now = Baseline.record(source, RunFolder(folder).baseline, deadline)
        with scratch_for(run.folder.baseline, deadline) as scratch:
            earlier, files = applied(scratch, place), new.source.files
            expected = overlay(scratch.baseline.files, scratch.edits_of(earlier))
            if not (taken_in := sorted({path for path, _ in expected.items() ^ files.items()})):
                remove_copy(folder)
                return None
            swaps = plan_apply(scratch, patch.data, place.folder, earlier).swaps if patch.data != earlier else ()
            if unseen := [swap.path for swap in swaps if swap.before != files.get(swap.path)]:
                raise Conflict("", unseen)  # Edited just now, or a file that no box may see.
            edits = {swap.path: swap.after and scratch.blob(swap.after) for swap in swaps}
            rest = new.patch_of(edits, max_bytes=run.job.max_patch_size, deadline=deadline)
        now = replace(now, tag=origin.tag)
        events = Synced(now), described(run, replace(stage, baseline=new), rest)
        lines = (to_line(Entry(time.time(), masked(event, run.mask))) + "\n" for event in events)
        write_whole(folder / _PATCH, rest.data)
        write_whole(folder / _EVENTS, "".join(lines).encode())
    except BaseException as error:
        remove_copy(folder)
        if isinstance(error, Conflict):
            raise Conflict(
                f"Your edits conflict with the agent's in {listed(error.paths)}. Nothing was changed. Take one of the "
                "two out, yours in the checkout or the agent's with /undo, and /sync again.",
                error.paths,
            ) from None
        raise
    return Rebased(folder, now, tuple(taken_in))


def _checkout(run: Run, origin: Origin) -> LocalFolder:
    job = run.job
    if job.ref or job.repo_in_image or origin.root is None:
        raise InputError("This run started from a commit or an image, and not from your files. Start a new chat.")
    place = locate(job.repo)
    if run.ledger.started.from_elsewhere and place.root != locate(Path.cwd()).root:
        raise InputError("This run was not started here, so it may name any folder. Open the chat from its checkout.")
    return place


def finish_sync(run: Run) -> None:
    """Each step can be done again. The run has no workspace meanwhile."""
    folder, new = run.folder, RunFolder(run.folder.synced)
    if not new.path.exists():
        return
    if new.baseline.exists():
        rebuild(new.baseline, Deadline())  # The run's folder may have come from elsewhere.
        with suppress(FileNotFoundError):
            folder.baseline.rename(scratch_name(folder))
        new.baseline.rename(folder.baseline)
    folder.save_patch(patch := (new.path / _PATCH).read_bytes())
    entries = map(from_line, (new.path / _EVENTS).read_bytes().splitlines())
    for event in [entry.event for entry in entries if entry and isinstance(entry.event, Synced | Saved)]:
        run.emit(event)
        if isinstance(event, Synced):
            note_laid_out(run, patch)
    new.path.rename(scratch_name(folder))
