"""A branch of the source as a patch, for `verify --from`."""

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.workspaces.git import DIFF, TooLong
from loopbox.workspaces.patch import MAX_PATCH_BYTES, too_large

from .listing import locate
from .remote import fetch, is_url
from .source import Source, commit_at, git_errors


def diff_from(source: Source, ref: str, deadline: Deadline, *, max_bytes: int = MAX_PATCH_BYTES) -> bytes:
    """What `ref` changed since it parted from the source's own commit, for `Baseline.adopt`."""
    if is_url(source.location):
        _, ours = fetch(source.location, source.ref, deadline, history=True)
        git, theirs = fetch(source.location, ref, deadline, history=True)
        prefix = ""
    else:
        place = locate(source.location)
        git, theirs = commit_at(place, ref, deadline, "--from")
        ours, prefix = commit_at(place, source.ref or "HEAD", deadline)[1], place.prefix
    name, base_name = one_line(ref), one_line(source.ref or "HEAD")
    if not (base := git.line("merge-base", ours, theirs, deadline=deadline)):
        raise InputError(f"{name} shares no history with {base_name}. In a shallow clone, run git fetch --unshallow.")
    if base == theirs:
        raise InputError(f"{base_name} already holds all of {name}. Name the commit to compare it with by --ref.")
    with git_errors(source):
        try:
            within = [f"--relative={prefix}/"] if prefix else []
            return git(*DIFF, *within, base, theirs, deadline=deadline, limit=max_bytes)
        except TooLong:
            raise too_large(max_bytes) from None
