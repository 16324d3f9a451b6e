"""The tree that a run starts from, kept in a git directory that no box sees.

Every workspace is written from it, and every patch is made against it. Baseline + patch equals the final tree, less
what the patch lists as left out.
"""

import copy
import os
import posixpath
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path
from typing import Self

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import LINK, Blob, Owner, Shrank, Tree

from .git import DIFF, Git, TooLong
from .ignore import NO_CACHES, Caches
from .patch import MAX_PATCH_BYTES, Change, Patch, count_lines, listed, too_large
from .patch.diffs import Section, as_written, parse
from .patch.hunks import Rejected, apply_sections, check_paths
from .patch.mail import decoded
from .patch.placing import at_depth, placed
from .patch.prose import Skipped
from .recording import record_source
from .source import Origin, Source
from .source.source import MOST_NAMED
from .source.tags import VERSION_TAG
from .source.uncommitted import uncommitted_paths
from .store.checkout import Checkout
from .store.layers import Edits, Layers, undo
from .store.marks import Mark
from .store.objects import Files, TreeEntry, folders_of, write_loose, write_trees
from .store.scan import Scan
from .store.snapshot import Snapshot, disk_errors

_MOST_LINKS = 8


class Baseline:
    def __init__(
        self, git_dir: Path | Snapshot, made: Path | None = None, *, caches: Caches = NO_CACHES, tag: str | None = None
    ) -> None:
        """`caches` matter to the patch of a workspace that something has run in. Each workspace's commit gets `tag`."""
        self.tag = tag if tag and VERSION_TAG.fullmatch(tag) else None
        self._caches = caches
        self.source = git_dir if isinstance(git_dir, Snapshot) else Snapshot.load(Path(git_dir).absolute())
        self.git_dir = self.source.folder
        self._layers = self._layers_with(made)
        self._edits: dict[str, Edits] = {Patch().digest: {}}
        self._last: tuple[Edits, Patch] = {}, Patch()
        self._marks: dict[Path, dict[str, Mark]] = {}

    def _layers_with(self, made: Path | None) -> Layers:
        added = Snapshot.load(made).fit_to(self.source) if made else Snapshot(self.git_dir)
        return Layers(self.source, added, self._caches)

    @classmethod
    def record(cls, source: Source, git_dir: Path, deadline: Deadline) -> tuple[Self, Origin]:
        """Read the source into `git_dir`, which then needs nothing outside itself."""
        with disk_errors("copy the source"):
            saved, listing, origin = record_source(source, git_dir, deadline)
            if source.personal:
                uncommitted = uncommitted_paths(listing, origin, saved, deadline)
                origin = replace(origin, uncommitted=tuple(islice(uncommitted, MOST_NAMED)))
        return cls(saved, caches=source.caches), origin

    @property
    def id(self) -> str:
        """The hash of the source's tree. Set-up does not change it."""
        return self.source.tree

    def paths(self) -> tuple[str, ...]:
        return tuple(sorted(self._layers.files))

    def source_paths(self) -> Collection[str]:
        return self.source.files.keys()

    def in_source(self, path: str) -> bool:
        """False for a file that set-up made."""
        return path in self.source.files

    def read(self, path: str, patch: Patch | None = None) -> bytes | None:
        """A file's bytes or a link's target, after `patch` if one is given. None if there is no such file."""
        with disk_errors("read the baseline"):
            entry, edits = self._layers.files.get(path), self._edits_of(patch, Deadline())
            if path in edits:
                entry = self._layers.with_setup(path, edits[path], Deadline())
            return self._layers.blob(entry).read() if entry else None

    def file(self, path: str, patch: Patch | None = None, limit: int = MAX_PATCH_BYTES) -> bytes | None:
        """Like `read`, for a file of the source, through links to other files of it. None too if it is over `limit`."""
        edits = self._edits_of(patch, Deadline())
        for _ in range(_MOST_LINKS):
            entry = edits[path] if path in edits else self.source.files.get(path)
            with disk_errors("read the baseline"):
                if not entry or self.source.size(entry) > limit:
                    break
                if entry.mode != LINK:
                    return self._bytes(entry)
                path = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(self._bytes(entry))))
        return None

    def checkout(
        self,
        into: Path,
        patch: Patch | None = None,
        *,
        revert: Collection[str] = (),
        owner: Owner | None = None,
        deadline: Deadline,
    ) -> Checkout:
        """Make a workspace in a new or empty folder, with `patch` uncommitted, except at the paths in `revert`."""
        with disk_errors("make a copy of the workspace"):
            checkout = Checkout(self._layers, into, self.tag, owner)
        self.rewrite(checkout, patch, revert=revert, deadline=deadline)
        self._marks = {tree: old for tree, old in self._marks.copy().items() if tree.exists()} | {into: checkout.marks}
        return checkout

    def rewrite(self, checkout: Checkout, patch: Patch | None, *, revert: Collection[str], deadline: Deadline) -> None:
        """Make a used workspace what `checkout` would have made."""
        layers = self._layers
        with disk_errors("make a copy of the workspace"):
            wanted = undo(self._edits_of(patch, deadline), set(revert), layers.files)
            checkout.write({path: layers.with_setup(path, entry, deadline) for path, entry in wanted.items()}, deadline)

    def moved(self, old: Path, new: Path) -> None:
        """A workspace was renamed. Unless that is known, its next patch has to read every file."""
        self._marks[new] = self._marks.pop(old, {})

    def patch(
        self, tree: Path, *, max_bytes: int = MAX_PATCH_BYTES, leave_out_large: bool = False, deadline: Deadline
    ) -> Patch:
        """The exact patch of a workspace, which may be hostile and may be changing.

        One over `max_bytes` is refused or, with `leave_out_large`, loses its largest files until it fits.
        """
        before = self.source.files
        with disk_errors("read the workspace"):
            scan, found = self._scan(tree, max_bytes, deadline)
            if scan.too_large and not leave_out_large:
                raise too_large(max_bytes, scan.too_large[-3:])
            wanted = {path: self._layers.without_setup(path, entry, deadline) for path, entry in found.items()}
            edits = undo(wanted, set(scan.too_large), before)
            while (patch := self._diff(edits, max_bytes, deadline)) is None:
                largest = self._largest(edits)
                if not leave_out_large:
                    raise too_large(max_bytes, largest[:3])
                edits = undo(edits, set(largest), before)
        # Undoing what set-up did to a file changes the workspace and not the source, so that is listed too.
        lost = [p for p in found.keys() - set(patch.paths) if found[p] != self._layers.files.get(p)]
        return replace(patch, left_out=tuple(sorted({*scan.left_out, *scan.too_large, *lost})))

    def _scan(self, tree: Path, room: int, deadline: Deadline, tries: int = 4) -> tuple[Scan, Edits]:
        try:
            with Tree(tree, unlock=True) as opened:
                scan = Scan(self._layers, opened, self._marks.setdefault(tree, {}), deadline)
                return scan, scan.edits(room)
        except Shrank:
            if tries == 1:
                raise
            return self._scan(tree, room, deadline, tries - 1)

    def _largest(self, edits: Edits) -> list[str]:
        """The fewest paths that make up a quarter of the bytes, largest first."""
        size = self.source.size
        sizes = {path: 200 + size(entry) + size(self.source.files.get(path)) for path, entry in edits.items()}
        paths = sorted(sizes, key=sizes.__getitem__, reverse=True)
        sums = list(accumulate(sizes[path] for path in paths))
        return paths[: bisect_left(sums, sums[-1] / 4) + 1]

    def collect(self, tree: Path, into: Path, deadline: Deadline | None = None) -> None:
        """Store in `into` all that `tree` adds to the source, changes or lacks, ignored files too.

        `tree` is a workspace that set-up ran in, or the very folder that was recorded.
        """
        deadline = deadline or Deadline()
        made = Snapshot(into, self.id)
        with (
            disk_errors("store what set-up made"),
            Tree(tree, unlock=True) as opened,
            made.writing(0, deadline) as pack,
        ):
            marks = {} if self._layers.made.files else dict(self._marks.get(tree, {}))
            Scan(self._layers_with(None), opened, marks, deadline).collect(made, pack)

    def with_setup(self, made: Path) -> Self:
        """The baseline with what `collect` stored: in every workspace, and in no patch."""
        other = copy.copy(self)
        other._layers, other._marks = self._layers_with(made), {}
        return other

    def adopt(
        self,
        data: bytes,
        *,
        exact: bool = False,
        max_bytes: int = MAX_PATCH_BYTES,
        deadline: Deadline | None = None,
        skip: Callable[[Skipped], None] = lambda skipped: None,
    ) -> Patch:
        """Take a patch, and restate it as loopbox would have made it.

        An `exact` one was made by loopbox for this source, so its names are taken as they are.
        """
        if len(data) > max_bytes:
            raise too_large(max_bytes)
        deadline, before = deadline or Deadline(), self.source.files
        known = self._edits.get(Patch(data).digest)  # One that was made or taken here is not worked out again.
        if known is not None and (patch := self._diff(known, max_bytes, deadline)):
            return patch
        if exact:
            sections = [at_depth(section, 1) for section in parse(data)]
        else:
            plain = decoded(as_written(data), Git(self.git_dir), deadline)
            sections = placed(parse(plain, skip), before, self.source.prefix)
        check_paths(sections)
        with disk_errors("apply the patch"):
            after = self._apply(sections, deadline)
            edits = {path: after.get(path) for section in sections for path in section.paths}
            for path, entry in edits.items():
                if entry and entry.mode == LINK and not re.fullmatch(rb"[^\0]{1,4095}", self._bytes(entry)):
                    raise InputError(f"The patch makes a link that no file system can hold ({listed([path])}).")
            if (patch := self._diff(edits, max_bytes, deadline)) is None:
                raise too_large(max_bytes)
            return patch

    def patch_of(self, files: Mapping[str, Blob | None], *, max_bytes: int, deadline: Deadline) -> Patch:
        """The patch that gives the source these files. None deletes."""
        with disk_errors("make the patch"):
            edits = {
                path: blob and TreeEntry(blob.mode, write_loose(self.git_dir, blob, deadline))
                for path, blob in files.items()
            }
            if (patch := self._diff(edits, max_bytes, deadline)) is None:
                raise too_large(max_bytes, self._largest(edits)[:3])
        return patch

    def differing(self, one: Patch, other: Patch, deadline: Deadline) -> tuple[str, ...]:
        """The paths that two patches leave unlike."""
        unlike = self._edits_of(one, deadline).items() ^ self._edits_of(other, deadline).items()
        return tuple(sorted({path for path, _ in unlike}))

    def _bytes(self, entry: TreeEntry) -> bytes:
        return self.source.blob(entry).read()

    def _apply(self, sections: Sequence[Section], deadline: Deadline) -> Files:
        def attempt(*options: str) -> Files:
            return apply_sections(sections, self.source.files, self.git_dir, self._bytes, deadline, *options)

        has_context = any(line.startswith(b" ") for section in sections for line in section.body)
        try:
            return attempt() if has_context else attempt("--unidiff-zero")
        except Rejected as rejected:
            if re.search(r" (on|at) line \d|corrupt binary", rejected.said):
                raise InputError(
                    f"The patch is damaged where it changes {listed(rejected.paths)}. Make it again."
                ) from None
            with suppress(Rejected):
                attempt("--reverse")
                raise InputError(
                    "The source already has this patch. Name a commit from before it with --ref, or undo it."
                ) from None
            raise InputError(
                f"The patch does not apply to {listed(rejected.paths)} ({rejected.said}). "
                "Name the commit that it was made for with --ref, or make it again."
            ) from None

    def _edits_of(self, patch: Patch | None, deadline: Deadline) -> Edits:
        if patch is None:
            return {}
        digest = patch.digest
        if digest not in self._edits:
            room = max(MAX_PATCH_BYTES, 2 * len(patch.data))
            adopted = self.adopt(patch.data, exact=True, max_bytes=room, deadline=deadline)
            self._edits[digest] = self._edits[adopted.digest]
        return self._edits[digest]

    def _diff(self, edits: Edits, max_bytes: int, deadline: Deadline) -> Patch | None:
        """None if it is too large."""
        before = self.source.files
        edits = {path: edits[path] for path in sorted(edits) if edits[path] != before.get(path)}
        last_edits, last = self._last
        if not edits:
            return Patch()
        if edits == last_edits and len(last.data) <= max_bytes:
            return last
        old = {path: before[path] for path in edits if path in before}
        new = {path: entry for path, entry in edits.items() if entry}
        trees = [write_trees(side, lambda b: write_loose(self.git_dir, b, deadline, "tree")) for side in (old, new)]
        # `git apply` refuses a link that is renamed into a folder of its own name.
        options = ["--no-renames"] if any(old[path].mode == LINK for path in old.keys() & folders_of(new)) else []
        try:
            data = Git(self.git_dir)(*DIFF, *options, *trees, deadline=deadline, limit=max_bytes)
        except TooLong:
            return None
        patch = Patch(
            data, tuple(_change(path, old.get(path), new.get(path)) for path in edits), (), *count_lines(data)
        )
        self._edits[patch.digest], self._last = edits, (edits, patch)
        return patch


def _change(path: str, old: TreeEntry | None, new: TreeEntry | None) -> Change:
    if old and new:
        return Change(path, "modified", old.mode, new.mode)
    return Change(path, "added" if new else "deleted", old.mode if old else 0, new.mode if new else 0)
