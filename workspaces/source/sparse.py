"""The tracked files that a sparse checkout keeps off the disk. Without them, a box would take their names for free."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.tree import FILE, LINK, PROGRAM, Tree, git_mode, parents
from loopbox.workspaces.git import Git
from loopbox.workspaces.ignore import RuleFile

from .commits import add_committed, is_rule_file, read_committed
from .listing import Committed, Listing


class SparseEntry(NamedTuple):
    """An entry of the index that git does not expect on disk."""

    git: Git
    mode: int
    oid: str


def list_sparse(listing: Listing, tree: Tree, entries: Mapping[str, SparseEntry], deadline: Deadline) -> None:
    """Take them from the repository. Those that a partial clone never fetched are withheld."""
    by_repository: defaultdict[int, dict[str, SparseEntry]] = defaultdict(dict)
    for path, entry in entries.items():
        deadline.check()
        if entry.mode in (FILE, PROGRAM, LINK) and _vacant(tree, path):
            by_repository[id(entry.git)][path] = entry
    files = {}
    for absent in by_repository.values():
        git, asked = next(iter(absent.values())).git, "".join(entry.oid + "\n" for entry in absent.values())
        sizes = git("cat-file", "--batch-check=%(objectsize)", stdin=asked.encode(), deadline=deadline).splitlines()
        for (path, entry), size in zip(absent.items(), sizes, strict=True):
            if size.isdigit():
                files[path] = Committed(*entry, int(size))
            elif listing.takes_tracked(path):
                unseen = [folder + "/" for folder in parents(path) if not tree.status(folder)]
                listing.withheld |= dict.fromkeys([path, *unseen], False)
    add_committed(listing, files, deadline)
    rule_files = {path: file for path, file in files.items() if is_rule_file(path, file)}
    for path, blob in read_committed(rule_files, deadline):
        listing.rules.append(RuleFile(os.path.dirname(path), os.fsdecode(blob.read())))


def _vacant(tree: Tree, path: str) -> bool:
    """Whatever the user has put in its place, or in the way of it, wins."""
    above = (tree.status(folder) for folder in parents(path))
    return not tree.status(path) and not any(status and git_mode(status) for status in above)
