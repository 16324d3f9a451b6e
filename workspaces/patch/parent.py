"""A commit as the parent for a patch: what the patch makes of it, and how it differs from the baseline."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

from loopbox.base.errors import InputError
from loopbox.base.tree import LINK, parents
from loopbox.workspaces.git import Git
from loopbox.workspaces.ignore import git_can_hold
from loopbox.workspaces.source.commits import SUBMODULE, list_tree, read_committed
from loopbox.workspaces.source.listing import Committed, repository_at
from loopbox.workspaces.store.layers import Edits
from loopbox.workspaces.store.objects import Files, TreeEntry, folders_of, object_id

from . import listed
from .attributes import Attributes
from .merge import AlreadyApplied, Conflict, merge

_LFS_POINTER_SIZES = range(121, 200)


class Parent:
    """A commit that the patch might go on. Its files are kept by their names from the top of the repository."""

    def __init__(self, attributes: Attributes, root: Path, commit: str | None) -> None:
        self._attributes, self._scratch, self._lead = attributes, attributes.scratch, attributes.lead
        self.submodules: set[str] = set()
        self._unread: set[str] = set()
        """The submodules whose commit is not to be had here."""
        self._files = dict(self._list(attributes.git, root, commit, "")) if commit else {}
        self._loaded: dict[str, TreeEntry] = {}

    def _list(self, git: Git, root: Path, commit: str, under: str) -> Iterator[tuple[str, Committed]]:
        deadline = self._scratch.deadline
        for name, mode, oid, size in list_tree(git, commit, [], deadline, max_files=None):
            if not git_can_hold(name, mode):  # No baseline has it, and it must not be written anywhere.
                continue
            if mode != SUBMODULE:
                yield under + name, Committed(git, mode, oid, size)
                continue
            self.submodules.add(under + name)
            if (inner := repository_at(root / name)) and inner.commit(oid, deadline):
                yield from self._list(inner, root / name, oid, f"{under}{name}/")
            else:
                self._unread.add(under + name)

    def load(self, names: Collection[str]) -> Files:
        """Copy these files into the scratch store. Names that the commit lacks are passed over."""
        files = {name: self._files[name] for name in names if name in self._files and name not in self._loaded}
        if missing := [name for name, file in files.items() if file.size < 0]:
            raise InputError(f"This partial clone has not fetched {listed(missing)}. Check that out once.")
        self._loaded |= {name: self._scratch.keep(blob) for name, blob in read_committed(files, self._scratch.deadline)}
        return {name: self._loaded[name] for name in names if name in self._loaded}

    def take(self, wanted: Edits, *, at_start: bool) -> tuple[Edits, list[str]]:
        """The edits that put the patch on this commit, and those of its files that come out unlike the checked ones.

        `at_start` says that this is the commit that the run started from.
        """
        lead, originals = self._lead, self._scratch.originals(wanted)
        named = {lead + path for path in wanted}
        if inside := [name.removeprefix(lead) for name in self.submodules & (named | folders_of(named))]:
            message = f"The patch changes files in the submodule {listed(inside)}, which a commit here cannot hold."
            remedy = "Keep the change out of it, or apply this one run to a checkout, without --branch."
            raise Conflict(f"{message} {remedy}", inside, "submodule")
        added = self._attributes.add(wanted, self.load)
        if added.filtered:
            raise Conflict(
                f"Git stores {listed(added.filtered)} through a filter ({listed(added.filtered.values())}), and "
                "loopbox runs none. Apply the patch without --branch, and commit it with git.",
                added.filtered,
                "filter",
            )
        old = self._attributes.add(originals, self.load).files
        below = {name for name in self._files if not named.isdisjoint(parents(name))}
        near = self.load({name for name in named | folders_of(named) | below if name.startswith(lead)})
        committed = {name.removeprefix(lead): entry for name, entry in near.items()}
        # A file that is as the run found it needs no merge, even if git would store it otherwise today.
        as_found = {
            path: TreeEntry(committed[path].mode, stored.oid)
            for path, found in originals.items()
            if found and (stored := old[path]) and self._holds(path, found)
        }
        mine = committed | as_found
        try:
            result = {**mine, **merge(self._scratch, old, added.files, mine)}
        except Conflict as conflict:
            raise _explained(conflict, at_start) from None
        edits = {path: result.get(path) for path in wanted if result.get(path) != committed.get(path)}
        if not edits:
            raise AlreadyApplied("the commit that the run started from" if at_start else "HEAD")
        return edits, [path for path in wanted if not self._alike(result.get(path), added.files[path])]

    def unlike_baseline(self, skipped: Collection[str], kept_out: Collection[str]) -> list[str]:
        """The paths at which the baseline is not this commit: uncommitted work, or later commits."""
        lead, unread, out = self._lead, self._unread, set(kept_out)
        found = {path: entry for path, entry in self._scratch.baseline.files.items() if path not in skipped}
        committed = {name.removeprefix(lead): file for name, file in self._files.items() if name.startswith(lead)}
        unlike = [path for path in found.keys() - committed.keys() if unread.isdisjoint(parents(lead + path))]
        unlike += [p for p in committed.keys() - found.keys() if p not in skipped and out.isdisjoint((p, *parents(p)))]
        doubtful = {}
        for path in found.keys() & committed.keys():
            if not self._alike(found[path], TreeEntry(committed[path].mode, found[path].oid)):
                unlike.append(path)
            elif not self._holds(path, found[path]):
                doubtful[path] = found[path]
        stored = self._attributes.add(doubtful, self.load).files
        return unlike + [path for path, entry in stored.items() if not (entry and self._holds(path, entry))]

    def _holds(self, path: str, entry: TreeEntry) -> bool:
        """Whether the commit has this content at `path`, or an LFS pointer to it."""
        if not (file := self._files.get(self._lead + path)):
            return False
        if file.oid == (entry.oid if len(file.oid) == 40 else object_id(self._scratch.blob(entry), like=file.oid)):
            return True
        if file.size not in _LFS_POINTER_SIZES:
            return False
        digest = hashlib.sha256()
        for chunk in self._scratch.blob(entry).chunks:
            digest.update(chunk)
        [pointer] = self.load([self._lead + path]).values()
        return f"\noid sha256:{digest.hexdigest()}\n".encode() in self._scratch.read(pointer)

    def _alike(self, one: TreeEntry | None, other: TreeEntry | None) -> bool:
        if one and other and self._attributes.settings.get("core.filemode") == "false":
            return one.oid == other.oid and (one.mode == LINK) == (other.mode == LINK)
        return one == other


def _explained(conflict: Conflict, at_start: bool) -> Conflict:
    if not at_start:
        return Conflict(f"{conflict} as committed in HEAD. Nothing was changed.", conflict.paths)
    return Conflict(
        f"Uncommitted edits to {listed(conflict.paths)} are in the way: the patch does not fit the commit without "
        "them. Commit them first, or apply without --branch. Nothing was changed.",
        conflict.paths,
        "uncommitted",
    )
