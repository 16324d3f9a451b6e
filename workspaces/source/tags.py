"""The tag that gives a source its version. Build tools ask git for it, and a box has no history to ask."""

import re
from collections.abc import Callable
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.workspaces.git import Git

from .listing import repository_at
from .remote import fetch, is_url, tags_on
from .source import Origin, Source

VERSION_TAG = re.compile(r"(?:[\w-]+/)?[\w-]*\d+(?:\.\d+)+(?:[.-]?[a-zA-Z]+\.?\d*)*", re.ASCII)
_PUBLISHED = re.compile(rb"(?m)^Version: *(\d[\d.]*(?:(?:a|b|rc|\.post)\d+)*)\r?$")


def version_tag(source: Source, origin: Origin, read: Callable[[str], bytes | None], deadline: Deadline) -> str | None:
    """The nearest at or before the source's commit. A source distribution has no tags, and says its version."""
    tag = None
    if origin.commit and is_url(source.location):
        tag = _at_url(source, origin.commit, deadline)
    elif origin.commit and origin.root:
        git = repository_at(Path(origin.root)) or Git(Path(origin.root))
        tag = git.line("describe", "--tags", "--abbrev=0", "--match=*[0-9].[0-9]*", origin.commit, deadline=deadline)
    if tag and VERSION_TAG.fullmatch(tag):
        return tag
    return f"v{found[1].decode()}" if (found := _PUBLISHED.search(read("PKG-INFO") or b"")) else None


def _at_url(source: Source, commit: str, deadline: Deadline) -> str | None:
    tags = {oid: name for name, oid in tags_on(source.location, deadline).items() if VERSION_TAG.fullmatch(name)}
    if commit in tags or not tags:
        return tags.get(commit)
    clone, _ = fetch(source.location, source.ref, deadline, history=True)
    ancestors = (clone.line("rev-list", "--max-count=20000", commit, deadline=deadline) or "").split()
    return next((tags[oid] for oid in ancestors if oid in tags), None)
