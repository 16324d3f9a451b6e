"""What is new in one patch since another."""

from loopbox.base.deadline import Deadline
from loopbox.base.tree import Blob
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.git import DIFF, Git
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.store.objects import Entry, write_loose, write_trees


def increment(baseline: Baseline, old: Patch, new: Patch, deadline: Deadline) -> bytes:
    """The patch that turns source + `old` into source + `new`."""
    if not old.changes:
        return new.data
    store = baseline.git_dir
    source = Baseline(store)  # Without what set-up made, which the user's checkout does not have.
    original_modes = {change.path: change.old_mode for change in (*old.changes, *new.changes)}

    def tree(patch: Patch) -> str:
        files = {}
        for path, mode in (original_modes | {change.path: change.new_mode for change in patch.changes}).items():
            if mode:
                files[path] = Entry(mode, write_loose(store, Blob.of(source.read(path, patch) or b""), deadline))
        return write_trees(files, lambda blob: write_loose(store, blob, deadline, "tree"))

    return Git(store)(*DIFF, tree(old), tree(new), deadline=deadline)
