"""Taking over a baseline that somebody else recorded.

The host's git reads a baseline's settings and follows its pointers to other repositories. So only the recorded files
are kept, and the rest is written anew.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import LINK, Tree, remove_tree, stays_inside

from .objects import init_bare, write_commit
from .snapshot import MANIFEST, PACKS, Snapshot


def copy_recorded(git_dir: Path, into: Path, deadline: Deadline, *, share: bool = False) -> None:
    """Through no link. Packs that nobody else can change, and only those, may be given a second name by `share`."""

    def copy(name: str) -> None:
        with suppress(OSError):
            if share and name != MANIFEST:
                os.link(git_dir / name, into / name)
                return
        with old.blob(f"{git_dir.name}/{name}") as blob:
            if not blob or blob.mode == LINK:
                raise _damaged(git_dir)
            new.write(name, blob)

    init_bare(into)
    with Tree(git_dir.parent) as old, Tree(into) as new:
        copy(MANIFEST)
        for name in _stored(into, git_dir)[1:]:
            copy(name)
    _write_the_rest(into, _tree_if_sound(into, git_dir), deadline)


def rebuild(git_dir: Path, deadline: Deadline) -> None:
    """In place, in a folder that holds no link."""
    tree, folders = _tree_if_sound(git_dir, git_dir), (Path(PACKS), *Path(PACKS).parents)
    kept = {*folders, *map(Path, _stored(git_dir, git_dir))}
    for folder in folders:
        for path in list((git_dir / folder).iterdir()):
            if path.relative_to(git_dir) not in kept:
                remove_tree(path)
    _write_the_rest(git_dir, tree, deadline)


def _stored(git_dir: Path, original: Path) -> list[str]:
    try:
        return Snapshot.load(git_dir, with_parts=False).stored
    except InputError:
        raise _damaged(original) from None


def _write_the_rest(git_dir: Path, tree: str, deadline: Deadline) -> None:
    init_bare(git_dir)
    (git_dir / "refs/heads/main").write_text(write_commit(git_dir, tree, deadline) + "\n")


def _tree_if_sound(git_dir: Path, original: Path) -> str:
    try:
        saved = Snapshot.load(git_dir)
        sound = (
            all((git_dir / name).is_file() for name in saved.stored)
            and re.fullmatch("[0-9a-f]{40}", saved.tree)
            and all(map(stays_inside, [*saved.files, *saved.empty_folders]))
            and all(entry.oid in saved.places for entry in saved.files.values())
        )
    except (InputError, TypeError, AttributeError):
        sound = False
    if not sound:
        raise _damaged(original)
    return saved.tree


def _damaged(git_dir: Path) -> InputError:
    return InputError(f"The baseline in {git_dir.parent} is missing or damaged. Get the whole run folder again.")
