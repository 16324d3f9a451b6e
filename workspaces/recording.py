"""Reading a listed source into a snapshot. Of a large one, only the parts that no other run has are read."""

import hashlib
import marshal
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import filterfalse
from pathlib import Path

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.tree import Blob, Tree
from loopbox.base.workers import PER_FILE, spread

from .git import Git
from .source import Origin, Source, list_source
from .source.commits import read_listed
from .source.listing import Listing, common_directory
from .store import parts
from .store.layers import overlay
from .store.marks import mark, settled
from .store.objects import PackWriter, TreeEntry, hash_blob, init_bare, tree_objects, write_commit, write_trees
from .store.snapshot import PACKS, Snapshot

_PER_FILE = 200
"""About what a file takes in a part besides its content."""


def record_source(source: Source, git_dir: Path, deadline: Deadline) -> tuple[Snapshot, Listing, Origin]:
    began = time.time_ns()
    listing, origin = list_source(replace(source, exclude=(*source.exclude, git_dir)), deadline)
    init_bare(git_dir)
    saved = Snapshot(git_dir.absolute(), prefix=origin.prefix, empty_folders=listing.empty_folders, rules=listing.rules)
    _record_files(listing, saved, began, deadline)
    (git_dir / "refs/heads/main").write_text(write_commit(git_dir, saved.tree, deadline) + "\n")
    return saved, listing, origin


def _record_files(listing: Listing, saved: Snapshot, listed_at: int, deadline: Deadline) -> None:
    """`listed_at` is when the listing began, in nanoseconds."""
    sizes = overlay(
        {path: status.st_size + _PER_FILE for path, status in listing.on_disk.items()},
        {path: file.size + _PER_FILE for path, file in listing.committed.items()},
    )
    if (total := sum(sizes.values())) < parts.LEAST_BYTES:
        with saved.writing(1, deadline) as pack:
            saved.files = _read(listing, sorted(sizes), deadline, pack)
            saved.tree = write_trees(saved.files, lambda blob: pack.add(blob, "tree"))
        return
    packs, store = saved.folder / PACKS, parts.Signposts(folders.home())
    groups = [(paths, _state(listing, paths, listed_at)) for paths in parts.cut(sizes)]
    known = [state and store.recall(state, packs, deadline) for _, state in groups]
    jobs = [
        (_only(listing, paths), paths, state) for (paths, state), part in zip(groups, known, strict=True) if not part
    ]
    size = (total + PER_FILE * len(sizes)) * len(jobs) // len(groups)
    made = iter(spread(partial(_make_part, store, packs), jobs, size, deadline))
    for part in (part or next(made) for part in known):
        saved.parts.append(part.name)
        saved.take(*part)
    # With what LFS pointers have given way to.
    listing.count(sum(saved.size(saved.files[path]) - file.size for path, file in listing.committed.items()))
    trees = tree_objects(saved.files)
    for names in parts.cut({folder: blob.size + _PER_FILE for folder, blob in trees.items()}):
        saved.parts.append(store.add(packs, partial(_add_trees, trees, names), None, deadline).name)
    saved.tree = hash_blob(trees[""], deadline, "tree")
    saved.save()


def _only(listing: Listing, paths: Sequence[str]) -> Listing:
    committed = {path: listing.committed[path] for path in paths if path in listing.committed}
    return Listing(listing.max_files, listing.max_bytes, listing.folder, committed=committed)


def _make_part(
    store: parts.Signposts, packs: Path, job: tuple[Listing, list[str], str | None], deadline: Deadline
) -> parts.Part:
    listing, paths, state = job
    return store.add(packs, partial(_read, listing, paths, deadline), state, deadline)


def _read(listing: Listing, paths: Sequence[str], deadline: Deadline, pack: PackWriter) -> dict[str, TreeEntry]:
    files = {path: TreeEntry(blob.mode, pack.add(blob)) for path, blob in read_listed(listing, deadline)}
    if listing.folder:
        path = ""
        with Tree(listing.folder) as tree:
            try:
                for path in filterfalse(listing.committed.__contains__, paths):
                    with tree.blob(path) as blob:
                        if blob:
                            files[path] = TreeEntry(blob.mode, pack.add(blob))
            except OSError:
                with listing.reading(path):  # It words the error, and is too slow to enter for every file.
                    raise
    return dict(sorted(files.items()))


def _add_trees(trees: Mapping[str, Blob], names: Sequence[str], pack: PackWriter) -> dict[str, TreeEntry]:
    for folder in names:
        pack.add(trees[folder], "tree")
    return {}


def _state(listing: Listing, paths: Sequence[str], listed_at: int) -> str | None:
    """A digest that any change to these files would change, without reading them. None if there can be none."""

    @cache
    def name_of(directory: Path) -> str | None:
        """One repository's word on what an id holds counts for no other. LFS content may arrive at any time."""
        shared = common_directory(Git(directory))
        return None if (shared / "lfs/objects").exists() else str(shared)

    facts: list[tuple[int | str, ...]] = []
    for path in paths:
        if file := listing.committed.get(path):
            if not (repository := name_of(file.git.directory)):
                return None
            facts.append((repository, file.mode, file.oid))
        elif settled(listing.on_disk[path], listed_at):
            facts.append(mark(listing.on_disk[path]))
        else:
            return None
    return hashlib.sha256(marshal.dumps((list(paths), facts), 2)).hexdigest()
