"""What a replay takes from a run's folder, which may have come from somebody else.

The folder decides what happens inside a box, and nothing on the host: whatever it names there (a variable, a file,
a network, a weaker engine) is used only on the user's word, and its hooks never are.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from loopbox.agent.events import Called, Opened, Prompted, Returned, Undone
from loopbox.agent.messages import Call, ToolResult
from loopbox.agent.prompts import HALF_DONE
from loopbox.agent.tools.box import CHANGE_NOTHING, ON_BOX
from loopbox.agent.tools.notices import read_jobs_ended
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import LINK, Tree, stays_inside
from loopbox.record.events import Resumed, Started, Stopped
from loopbox.record.ledger import Ledger
from loopbox.record.store import RunFolder
from loopbox.settings.config import Options, make_job
from loopbox.settings.job import SETTINGS, Job
from loopbox.settings.traits import Trait
from loopbox.workspaces.store.objects import init_bare, write_commit
from loopbox.workspaces.store.snapshot import PACK, Snapshot

_NEEDS_TRUST = {
    "secret": "the host's variables {}",
    "host_settings": "the host's proxy, package index and CA settings",
    "allow_host": "network access to {}",
    "network": "an open network",
    "engine": "the {} engine, which shows a box the host's programs",
    "runtime": "the container runtime {}",
    "image": "the Dockerfile {}",
}


@dataclass(frozen=True)
class Step:
    """A call that ran to its end."""

    turn: int
    call: Call
    result: ToolResult
    command_timeout: float
    pause: float
    """Seconds since the call before it ended."""


@dataclass(frozen=True)
class Await:
    """The model was told here that these background jobs had ended."""

    jobs: tuple[str, ...]


@dataclass(frozen=True)
class Checkpoint:
    """An instruction begins, which may be undone."""


@dataclass(frozen=True)
class Reopen:
    """The run was resumed in a new box."""

    from_patch: bool
    """A run that ended in order kept its patch, and no ignored file."""


Action = Step | Await | Checkpoint | Undone | Reopen


@dataclass
class Script:
    actions: list[Action] = field(default_factory=list)
    unrepeatable: list[tuple[int, Call]] = field(default_factory=list)
    """Calls that may have changed something but cannot run again: cut off half-way, or to a tool of the user's."""


def read_script(folder: RunFolder) -> Script:
    running: Called | None = None
    script, ended = Script(), False
    began = last_end = timeout = 0.0
    for entry in folder.entries():
        match entry.event:
            case Called():
                running, began = entry.event, entry.at
            case Returned(turn, result) if running:
                if result.ok and running.call.tool in ON_BOX:
                    script.actions.append(Step(turn, running.call, result, timeout, max(0, began - last_end)))
                    last_end = entry.at
                elif (result.ok or result.text == HALF_DONE) and running.call.tool not in CHANGE_NOTHING:
                    script.unrepeatable.append((turn, running.call))
                running = None
            case Started(job=job) | Resumed(job=job):
                timeout = make_job({"command_timeout": job.get("command_timeout", 120)}).command_timeout
                if isinstance(entry.event, Resumed):
                    script.actions.append(Reopen(from_patch=ended))
                ended = False
            case Stopped():
                ended = True
            case event:
                script.actions += _between_calls(event)
    if running and running.call.tool not in CHANGE_NOTHING:
        script.unrepeatable.append((running.turn, running.call))
    return script


def _between_calls(event: object) -> list[Action]:
    match event:
        case Opened() | Prompted(by="user"):
            return [Checkpoint()]
        case Prompted(text) if jobs := read_jobs_ended(text):
            return [Await(tuple(jobs))]
        case Undone():
            return [event]
    return []


def job_for_replay(ledger: Ledger, given: Options, *, trust: bool) -> Job:
    """`given` holds the user's own settings. Each takes the place of the run's, and so needs no further word."""
    unused = {name for name, setting in SETTINGS.items() if setting.has(Trait.HOST | Trait.PATH)} - {
        "repo",
        *_NEEDS_TRUST,
    }
    stored = {name: value for name, value in ledger.started.job.items() if name not in unused}
    recorded = make_job(stored, "The run's settings cannot be read: ")
    # A run that was resumed, or a chat, had its time more than once.
    options = {**stored, "max_seconds": min(1e9, recorded.max_seconds + 2 * ledger.seconds)}
    built = ledger.prepared and ledger.prepared.image
    if _is_a_file(recorded.image) and built and not (trust and os.path.exists(recorded.image or "")):
        options["image"] = built
    job = make_job({**options, **given})

    wants = []
    for name, what in _NEEDS_TRUST.items():
        value = getattr(job, name)
        reaches_out = _is_a_file(value) if name == "image" else value != Job.model_fields[name].default
        if reaches_out and name not in given:
            wants.append(what.format(", ".join(value) if isinstance(value, tuple) else value))
    wants += [f"the hidden tests at {file.source}" for check in ledger.started.inputs.checks for file in check.files]
    if wants and not trust:
        listed = "".join(f"\n  {one_line(want, 10_000)}" for want in dict.fromkeys(wants))
        raise InputError(
            f"To be replayed, this run needs more of this machine than a closed box:{listed}\n"
            "Its commands and checks would get all that. If the run is yours, or you have read it, add --trust."
        )
    return job


def _is_a_file(image: str | None) -> bool:
    """Whether it could be taken for a Dockerfile's path rather than an image's name."""
    if not image:
        return False
    named = re.search("(docker|container)file", image, re.IGNORECASE)
    return image.startswith((".", "/", "~")) or bool(named and (os.path.exists(image) or image != image.lower()))


def copy_baseline(source: RunFolder, into: Path, deadline: Deadline) -> None:
    """Only the recorded files, through no link. Git's settings are written anew, since the host's git reads them."""
    damaged = InputError(f"The baseline in {source.path} is missing or damaged, so the run cannot be replayed.")
    init_bare(into)
    with Tree(source.path) as old, Tree(into) as new:
        for name in ("manifest.json", f"{PACK}.pack", f"{PACK}.idx"):
            with old.blob(f"{source.baseline.name}/{name}") as blob:
                if not blob or blob.mode == LINK:
                    raise damaged
                new.write(name, blob)
    try:
        saved = Snapshot.load(into)
        sound = (
            re.fullmatch("[0-9a-f]{40}", saved.tree)
            and all(map(stays_inside, [*saved.files, *saved.empty_folders]))
            and all(entry.oid in saved.places for entry in saved.files.values())
        )
    except (InputError, TypeError, AttributeError):
        raise damaged from None
    if not sound:
        raise damaged
    (into / "refs/heads/main").write_text(write_commit(into, saved.tree, deadline) + "\n")
