"""A throwaway store in which the result of a patch is worked out. The run's baseline is only read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import Blob
from loopbox.workspaces.git import Git
from loopbox.workspaces.store.layers import Edits
from loopbox.workspaces.store.objects import Files, TreeEntry, folders_of, init_bare, read_loose, write_loose
from loopbox.workspaces.store.snapshot import PACKS, Snapshot, disk_errors

from . import listed
from .diffs import parse
from .hunks import Rejected, apply_sections, check_paths
from .placing import at_depth


@dataclass(frozen=True)
class Scratch:
    git: Git
    baseline: Snapshot
    deadline: Deadline

    def keep(self, blob: Blob) -> TreeEntry:
        return TreeEntry(blob.mode, write_loose(self.git.directory, blob, self.deadline))

    def blob(self, entry: TreeEntry) -> Blob:
        return self.baseline.blob(entry) if entry.oid in self.baseline.places else read_loose(self.git.directory, entry)

    def read(self, entry: TreeEntry) -> bytes:
        return self.blob(entry).read()

    def originals(self, paths: Edits) -> Edits:
        """The same paths, as the baseline has them."""
        return {path: self.baseline.files.get(path) for path in paths}

    def edits_of(self, patch: bytes) -> Edits:
        """What a run's patch makes of its baseline."""
        sections = [at_depth(section, 1) for section in parse(patch)]
        check_paths(sections)
        named, files = {path for section in sections for path in section.paths}, self.baseline.files
        before: Files = {path: files[path] for path in named | folders_of(named) if path in files}
        try:
            after = apply_sections(sections, before, self.git.directory, self.read, self.deadline)
        except Rejected as rejected:
            raise InputError(
                f"The patch does not fit {listed(rejected.paths)} as the run found it. If you have edited the patch, "
                "put it in with `git apply`."
            ) from None
        return {path: after.get(path) for path in sorted(named) if after.get(path) != before.get(path)}


@contextmanager
def scratch_for(baseline: Path, deadline: Deadline) -> Iterator[Scratch]:
    snapshot = Snapshot.load(baseline.absolute())
    with disk_errors("apply the patch"), tempfile.TemporaryDirectory() as name:
        init_bare(Path(name))
        packs = Path(name, "objects/pack")
        packs.rmdir()
        packs.symlink_to(snapshot.folder / PACKS)
        yield Scratch(Git(Path(name)), snapshot, deadline)
