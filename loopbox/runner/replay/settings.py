"""The job on which a run is replayed. Its hooks never run, and its model is never asked."""

import os
from collections.abc import Iterable
from pathlib import Path

from loopbox.record.ledger import Ledger
from loopbox.record.store import RunFolder
from loopbox.runner.provenance import REMEDY, is_own
from loopbox.settings.config import Options, layered, make_job, normalised
from loopbox.settings.job import Job, having
from loopbox.settings.traits import Trait
from loopbox.settings.trust import Reach, reaches, require_consent
from loopbox.settings.values import is_image_name

_UNUSED = set(having(Trait.HOST | Trait.PATH)) - set(having(Trait.BOX))


def users_settings(flags: Options) -> Options:
    """Their flags, and those of their standing settings that are about the machine rather than about a project."""
    machine = {name: value for name, value in layered({}).items() if name in having(Trait.ENGINE)}
    return {**machine, **normalised(flags, Path.cwd())}


def job_for_replay(folder: RunFolder, ledger: Ledger, given: Options, *, trust: bool) -> Job:
    hidden = [file.source for one in ledger.started.inputs.checks for file in one.files]
    job = job_for_a_copy(ledger, given, hidden, "To be replayed, this run", own=is_own(folder, ledger), trust=trust)
    # A run that was resumed, or a chat, had its time more than once.
    seconds = job.max_seconds if "max_seconds" in given else min(1e9, job.max_seconds + 2 * ledger.seconds)
    return job.model_copy(update={"max_seconds": seconds})


def job_for_a_copy(
    ledger: Ledger, given: Options, hidden: Iterable[Path], who: str, *, own: bool = False, trust: bool = False
) -> Job:
    """`given` holds the user's own settings. Each takes the place of the run's, and so needs no further word.

    `hidden` are the tests that would be read from the host.
    """
    stored = {name: value for name, value in ledger.started.job.items() if name not in _UNUSED}
    recorded = make_job(stored, "The run's settings cannot be read: ")
    if ledger.prepared and not is_image_name(recorded.image) and not (trust and os.path.exists(recorded.image or "")):
        stored["image"] = ledger.prepared.image
    options = {**stored, **given}
    job = make_job(options)
    if not trust:
        wanted = reaches(options, given)
        if own:  # Even so, what its calls did outside the box would happen a second time.
            wanted = [reach for reach in wanted if reach.what in having(Trait.HOST | Trait.NETWORK)]
        wanted += [Reach("hidden tests", str(path)) for path in hidden]
        require_consent(who, wanted, f"Its commands and checks would get all that. {REMEDY}")
    return job
