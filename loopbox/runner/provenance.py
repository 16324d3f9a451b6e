"""Whether a run folder is the user's own, and what one from elsewhere may do.

Anyone can write a run folder, so its word counts for nothing. A run is the user's own if its trace bears a seal that
only their key could have made, for these settings and for this very folder: a copy is no longer sealed.
"""

import hmac
import json
import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import encodable, one_line
from loopbox.record.events import Inputs
from loopbox.record.ledger import Ledger
from loopbox.record.store import RunFolder, runs_folder
from loopbox.settings.config import Options, changed, overlaid
from loopbox.settings.job import having
from loopbox.settings.traits import Trait
from loopbox.settings.trust import Reach, reaches, require_consent, tightened
from loopbox.workspaces.store.foreign import rebuild

from .hidden import not_yet_kept

REMEDY = "If the run is yours, or you have read it, add --trust."
_SAME_MOMENT = 5


def seal(folder: RunFolder, job: Options, inputs: Inputs) -> str | None:
    """None if the user has no key and can make none."""
    hidden = [str(file.source) for check in inputs.checks for file in check.files]
    settings = {name: value for name, value in job.items() if name != "task"}  # A trace masks it, and a chat sets it.
    with suppress(OSError):
        # No copy keeps the time of a file's last change, and no program can set it.
        facts = [os.path.realpath(folder.path), folder.lock.stat().st_ctime_ns, settings, hidden]
        text = encodable(json.dumps(facts, sort_keys=True, ensure_ascii=False))
        return hmac.new(_key(), text.encode(), "sha256").hexdigest()
    return None


def is_own(folder: RunFolder, ledger: Ledger) -> bool:
    started = ledger.started
    if started.seal:
        return started.seal == seal(folder, started.job, started.inputs)
    # Release 0.1 sealed nothing. Its runs are the user's if their files were written here, at the times they tell of.
    with suppress(OSError):
        gaps = (folder.lock.stat().st_ctime - ledger.started_at, folder.trace.stat().st_ctime - ledger.last_at)
        return folder.path.resolve().parent == runs_folder().resolve() and max(map(abs, gaps)) < _SAME_MOMENT
    return False


def confined(folder: RunFolder, ledger: Ledger, stored: Options, changes: Options, users: Options) -> Options:
    """The settings on which a run from elsewhere goes on. Raises InputError if it asks for more than a closed box."""
    users = overlaid(users, changes)
    prices = {name: users[name] for name in having(Trait.PRICE) if users.get(name)}
    options = changed({**tightened(stored, users), **prices}, changes)
    if options.get("plan") is not None or options.get("generate"):
        # No server is asked now, and the seal must not vouch for this one later.
        unasked = {reach.what for reach in reaches(options, users)} & set(having(Trait.ENDPOINT))
        options = {name: value for name, value in options.items() if name not in unasked}
    # What the settings name on the host was read when the run started, unless it was stopped before that.
    read = set(having(Trait.PATH)) - set(having(Trait.HOST))
    wanted = reaches({name: value for name, value in options.items() if name not in read}, users)
    if not (ledger.origin or options.get("repo_in_image") or options.get("repo") == users.get("repo", "")):
        wanted.append(Reach("repo", str(options.get("repo", "."))))
    wanted += [Reach("hidden tests", str(path)) for path in not_yet_kept(ledger.started.inputs.checks, folder)]
    require_consent(f"The run in {folder.path} was not started there by you, and", wanted, REMEDY)
    if ledger.origin:
        rebuild(folder.baseline, Deadline())
    return options


def require_plain_files(folder: RunFolder) -> None:
    """A link could lead loopbox, or a box, to any file of the user's. Working copies are never trusted anyway."""
    for parent, subfolders, files in os.walk(folder.path):
        for path in (Path(parent, name) for name in (*subfolders, *files)):
            with suppress(FileNotFoundError):  # The run may be live.
                if stat.S_IFMT(path.lstat().st_mode) not in (stat.S_IFDIR, stat.S_IFREG):
                    raise InputError(f"{one_line(str(path), 500)} is no plain file or folder, as a run's are. {REMEDY}")
        if Path(parent) == folder.path:
            copies = (folder.workspace, folder.scratch, *folder.path.glob(".box-*"))
            subfolders[:] = [name for name in subfolders if folder.path / name not in copies]


def _key() -> bytes:
    path = folders.home() / "seal.key"
    if not path.exists():
        with folders.locked(path.with_suffix(".lock"), Deadline()):
            if not path.exists():
                folders.write_whole(path, secrets.token_bytes(32))
    return path.read_bytes()
