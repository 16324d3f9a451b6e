"""The user's uncommitted work as a patch: what `git add --all` would stage, less what no box may see."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import Blob
from loopbox.base.units import size_text

from .baseline import Baseline
from .git import Git
from .patch import Patch, listed
from .patch.attributes import Attributes
from .patch.parent import Parent
from .patch.scratch import scratch_for
from .recording import record_source
from .source import Source, is_url
from .source.listing import LocalFolder, locate
from .source.source import commit_at, git_errors
from .source.uncommitted import uncommitted_paths
from .store.snapshot import disk_errors

_MOST_READ = 10
"""The changed files may be this many times as large as the patch may be, since a small edit can be to a large file."""


@dataclass(frozen=True)
class Uncommitted:
    place: LocalFolder
    git: Git
    commit: str
    files: dict[str, Blob | None]
    """As they were on disk. None is a deleted one."""
    withheld: tuple[str, ...]

    def patch(self, baseline: Baseline, max_bytes: int, deadline: Deadline) -> Patch:
        """`baseline` is that of `commit`. Its files have git's line ends and encoding, so these are given them too."""
        with scratch_for(baseline.git_dir, deadline) as scratch:
            attributes = Attributes(scratch, self.git, self.place.lead, from_commit=False)
            parent = Parent(attributes, self.place.root, self.commit)
            found = {path: blob and scratch.keep(blob) for path, blob in self.files.items()}
            staged = {
                path: entry and scratch.blob(entry) for path, entry in attributes.add(found, parent.load).files.items()
            }
            return baseline.patch_of(staged, max_bytes=max_bytes, deadline=deadline)


def read_uncommitted(source: Source, scratch: Path, max_bytes: int, deadline: Deadline) -> Uncommitted:
    """Where the work tree differs from the source's ref, or from HEAD. The caller removes `scratch`."""
    if is_url(source.location) or (place := locate(source.location)).bare or not place.git:
        raise InputError("--uncommitted needs the work tree of a git repository. Run it in one, or name it by --repo.")
    if not (source.ref or place.git.commit("HEAD", deadline)):
        raise InputError(f"{place.root} has no commit to judge the work against. Make a first one.")
    git, commit = commit_at(place, source.ref or "HEAD", deadline)
    with disk_errors("copy the source"), git_errors(source):
        saved, listing, origin = record_source(replace(source, ref=None), scratch, deadline)
        changed = {
            p: saved.files.get(p) for p in uncommitted_paths(listing, replace(origin, commit=commit), saved, deadline)
        }
        # As after `git update-index --skip-worktree`: the user has told git to overlook their edits there.
        rows = os.fsdecode(git("ls-files", "-v", "-z", deadline=deadline)).split("\0")
        overlooked = {row[2:] for row in rows if row[:1].islower() or row[:1] == "S"}
        changed = {path: entry for path, entry in changed.items() if place.lead + path not in overlooked}
        if not changed:
            kept_out = f" What no box may see is left out: {listed(origin.withheld)}." * bool(origin.withheld)
            raise InputError(
                f"{place.folder} has no uncommitted work against {one_line(source.ref or 'HEAD')}.{kept_out} "
                "To judge commits, use --from BRANCH."
            )
        sizes = {path: saved.size(entry) for path, entry in changed.items()}
        if sum(sizes.values()) > _MOST_READ * max_bytes:
            largest = listed(sorted(sizes, key=sizes.__getitem__)[-3:])
            raise InputError(
                f"The changed files are larger than {size_text(_MOST_READ * max_bytes)} (largest: {largest}). "
                "Ignore what is no part of the work, or raise --max-patch-size."
            )
        files = {path: entry and Blob.of(saved.blob(entry).read(), entry.mode) for path, entry in changed.items()}
    return Uncommitted(place, git, commit, files, origin.withheld)
