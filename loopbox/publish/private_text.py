"""Finding the user's own, unpushed text in what is about to be published.

A run copies the checkout as it is on disk, so its agent can read, and quote, files that the remote has never seen.
"""

import re
import string
from collections.abc import Collection, Iterator
from contextlib import suppress

from loopbox.base.deadline import Deadline
from loopbox.base.tree import parents
from loopbox.ops.apply import Delivery
from loopbox.workspaces.git import GitError, records
from loopbox.workspaces.store.objects import object_id
from loopbox.workspaces.store.snapshot import Snapshot

from .commits import BaseCommit, Merged

_SHORTEST_PHRASE = 24
_PHRASE = re.compile(rb"""[^\0\r\n"'`]{%d,}""" % _SHORTEST_PHRASE)
_AROUND_A_PHRASE = (string.punctuation + string.whitespace).encode()
_LONG_WORD = re.compile(rb"[A-Za-z0-9]{16,}")


def passages(text: bytes) -> Iterator[bytes]:
    """What two writers would not share by chance: long lines and quoted strings, and words that look like keys."""
    phrases = (found[0].strip(_AROUND_A_PHRASE) for found in _PHRASE.finditer(text))
    yield from (phrase for phrase in phrases if len(phrase) >= _SHORTEST_PHRASE)
    yield from (found[0] for found in _LONG_WORD.finditer(text) if not found[0].isalpha())


def quoted_files(work: Delivery, merged: Merged, summary: str, deadline: Deadline) -> list[str]:
    """The files of the run's source that the commit or `summary` copies or quotes, where the base lacks that text."""
    base, origin, source = merged.base, work.ledger.origin, Snapshot.load(work.baseline.absolute())
    if not (origin and origin.root) or source.tree == base.tree:
        return []
    before, after = (records(base.git("ls-tree", "-rz", tree, deadline=deadline)) for tree in (base.tree, merged.tree))
    on_remote, in_commit = ({oid for (_, _, oid), _ in entries} for entries in (before, after))
    submodules = {name for (_, kind, _), name in before if kind == "commit"}
    diff = base.git("diff-tree", "-r", "-U0", "--text", "-M", base.tree, merged.tree, deadline=deadline)
    published = set(passages(b"\n".join([*re.findall(rb"(?m)^\+(.*)", diff), summary.encode(errors="replace")])))

    copied, quoted = set[str](), dict[bytes, str]()
    for path, entry in source.files.items():
        deadline.check()
        name = f"{origin.prefix}/{path}".lstrip("/")
        oid = entry.oid if len(entry.oid) == len(base.tree) else object_id(source.blob(entry), like=base.tree)
        if oid in on_remote or not source.size(entry) or not submodules.isdisjoint(parents(name)):
            continue
        if oid in in_commit:
            copied.add(name)
        quoted |= dict.fromkeys(published.intersection(passages(source.blob(entry).read())), name)
    public = _lines_with(base, quoted, deadline) if quoted else b""
    return sorted(copied | {name for passage, name in quoted.items() if passage not in public})


def _lines_with(base: BaseCommit, wanted: Collection[bytes], deadline: Deadline) -> bytes:
    with suppress(GitError):  # Git found none.
        return base.git("grep", "--text", "-h", "-F", "-f", "-", base.tree, stdin=b"\n".join(wanted), deadline=deadline)
    return b""
