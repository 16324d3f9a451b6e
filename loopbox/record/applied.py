"""What each `apply` did, and the files that it overwrote or removed.

These records are the user's, not the run's. They lie apart from the run folder, which may be read-only, be sent to
somebody, or go with its batch. One is a folder: `applied.json`, the patch as it was then, and `before/`.
"""

import json
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from loopbox.base import folders
from loopbox.base.tree import LINK, Blob, Tree
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.store.objects import TreeEntry

from .ledger import PATCH_FILE, Ledger

_RECORD = "applied.json"
AppliedState = Literal["yes", "branch", "earlier", "undone", "no"]
"""Whether a run's patch was applied. `earlier`: the run has changed it since."""


@dataclass(frozen=True)
class Applied:
    path: Path
    run: str
    digest: str
    """Of the patch."""
    folder: str
    """Empty for a patch that is only remembered: see `remember`."""
    at: float
    files: dict[str, tuple[TreeEntry | None, TreeEntry | None]] = field(default_factory=dict)
    """What changed in `folder`, as it was and as it was left. Empty for a branch, or if the patch was in already."""
    only_copies: tuple[str, ...] = ()
    """The files in `before` that git could not give back."""
    branch: str | None = None
    commit: str | None = None
    done: bool = False
    """A record is written before the first file changes. It stays not done if that `apply` is killed."""
    undone: bool = False

    @classmethod
    def new(cls, run: str, patch: bytes, folder: Path | str) -> Self:
        path = _records_of(run) / str(time.time_ns())
        return cls(path, run, Patch(patch).digest, str(folder), time.time())

    @property
    def before(self) -> Path:
        return self.path / "before"

    @property
    def in_force(self) -> bool:
        return self.done and not self.undone

    def patch(self) -> bytes:
        return (self.path / PATCH_FILE).read_bytes()

    def begin(self, patch: bytes, replaced: Iterable[tuple[str, Blob, int]] = ()) -> None:
        """`replaced` gives each file's path, content and permissions."""
        self._make_folder()
        self.before.mkdir()
        with Tree(self.before) as tree:
            for path, blob, bits in replaced:
                tree.write(path, blob if blob.mode == LINK else blob._replace(mode=bits))
        folders.write_whole(self.path / PATCH_FILE, patch)
        self._save()

    def finish(self) -> Self:
        done = replace(self, done=True)
        done._save()
        return done

    def note_undone(self) -> None:
        replace(self, undone=True)._save()

    def _save(self) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "path"}
        self._make_folder()
        folders.write_whole(self.path / _RECORD, json.dumps(fields).encode() + b"\n")

    def _make_folder(self) -> None:
        for folder in (folders.home(), applied_folder(), self.path):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)


def remember(run: str, patch: bytes) -> None:
    """Keep a patch that a resume will replace. It may have reached a checkout with no record, as by `git apply`."""
    record = Applied.new(run, patch, "")
    if patch and all(other.digest != record.digest for other in applies_of(run)):
        record.begin(patch)


def applied_folder() -> Path:
    return folders.home() / "applied"


def applies_of(run: str) -> list[Applied]:
    """By the run's id, the oldest first."""
    return list(filter(None, map(read_applied, sorted(_records_of(run).glob("*")))))


def applies_for(ledger: Ledger) -> list[Applied]:
    """Those that a run's patch may build on: its own, and those of the patches that it was made from."""
    own = ledger.started.id
    found = [one for run, had in ledger.ancestors.items() for one in applies_of(run) if run == own or one.digest in had]
    return sorted((one for one in found if one.at > ledger.synced_at), key=lambda one: one.at)


def all_applies() -> list[Applied]:
    """The oldest first."""
    return sorted(filter(None, map(read_applied, applied_folder().glob("*/*"))), key=lambda one: one.at)


def applied_state(run: str, patch: bytes) -> AppliedState:
    records, digest = [one for one in applies_of(run) if one.done], Patch(patch).digest
    held = [one for one in records if one.in_force]
    if now := [one for one in held if one.digest == digest]:
        return "branch" if all(one.branch for one in now) else "yes"
    return "earlier" if held else "undone" if records else "no"


def read_applied(path: Path) -> Applied | None:
    """None if it is damaged, or its `apply` was killed before it changed anything."""
    try:
        record = Applied(path, **json.loads((path / _RECORD).read_bytes()))
        files = {name: (old and TreeEntry(*old), new and TreeEntry(*new)) for name, (old, new) in record.files.items()}
        return replace(record, files=files, only_copies=tuple(record.only_copies))
    except (OSError, ValueError, TypeError, AttributeError):
        return None


def _records_of(run: str) -> Path:
    """The id comes from a trace, which anybody may have written."""
    return applied_folder() / re.sub(r"[^0-9a-z]", "_", run[:64] or "_")
