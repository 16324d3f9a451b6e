"""Whether a source has changed, for `watch` and for a batch that is run again."""

import hashlib
import time
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.tree import Tree
from loopbox.workspaces.store.marks import Mark, mark, settled
from loopbox.workspaces.store.objects import hash_blob

from .remote import advertised, is_url
from .source import Source, list_source

_hashed: dict[Path, dict[Mark, str]] = {}


def source_state(source: Source, deadline: Deadline) -> str:
    """A digest of what would be copied. Touching a file, or cloning the source afresh, does not change it."""
    if is_url(source.location):
        return hashlib.sha256(advertised(source.location, source.ref, deadline).encode()).hexdigest()
    listing, _ = list_source(source, deadline)
    rows = [(path, f"{file.mode:o} {file.oid}") for path, file in listing.committed.items()]
    if listing.folder and listing.on_disk:
        known, kept, began = _hashed.get(listing.folder, {}), {}, time.time_ns()
        with Tree(listing.folder) as tree:
            for path, status in listing.on_disk.items():
                if not (row := known.get(mark(status), "")):
                    with listing.reading(path), tree.blob(path) as blob:
                        row = f"{blob.mode:o} {hash_blob(blob, deadline)}" if blob else ""
                if settled(status, began):
                    kept[mark(status)] = row
                rows.append((path, row))
        _hashed.clear()  # One folder is enough for `watch`, and a batch must not keep hundreds.
        _hashed[listing.folder] = kept
    return hashlib.sha256(ascii(sorted(rows)).encode()).hexdigest()
