"""What `git add` would store for a file: git converts it, in the scratch store, where no filter is set up to run."""

import os
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from loopbox.base.tree import LINK, Tree, read_inside
from loopbox.workspaces.git import Git, GitError, records, users_environment
from loopbox.workspaces.ignore import RULES_LIMIT
from loopbox.workspaces.source.listing import common_directory
from loopbox.workspaces.store.layers import Edits, overlay
from loopbox.workspaces.store.objects import Files, TreeEntry, folders_of, index_file

from .merge import Conflict
from .scratch import Scratch


@dataclass(frozen=True)
class Added:
    files: Edits
    filtered: dict[str, str]
    """The paths that a program would have converted, with the name of its filter."""


@dataclass(frozen=True)
class Attributes:
    """The settings of the user's repository `git`. Paths here start at its folder `lead`."""

    scratch: Scratch
    git: Git
    lead: str
    from_commit: bool
    """The files were copied from a commit, so they are in the repository's encoding already."""

    @cached_property
    def settings(self) -> dict[str, str]:
        listing = Git(self.git.directory, users_environment())("config", "-z", "--list", deadline=self.scratch.deadline)
        rows = (row.partition("\n") for row in os.fsdecode(listing).split("\0"))
        # Every call of ours switches the user's attributes file off. That setting is not the user's.
        return {key: value if given else "true" for key, given, value in rows if value != os.devnull}

    def add(self, files: Edits, committed: Callable[[Collection[str]], Files]) -> Added:
        """`committed` gives the parent commit's files at these paths from the top: it stands for the index."""
        named = {self.lead + path: entry for path, entry in files.items()}
        present = {name: entry for name, entry in named.items() if entry}
        if not present:
            return Added(files, {})
        rule_files = {os.path.join(folder, ".gitattributes") for folder in ("", *folders_of(present))}
        gone = {name: None for name in named if name not in present}
        index = overlay(committed(rule_files | present.keys()), gone)
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder, "work")
            work.mkdir()
            with Tree(work) as tree:
                for name, entry in present.items():
                    tree.write(name, self.scratch.blob(entry))
            try:
                stored, filters = self._add(work, index, present)
            except GitError as error:
                raise Conflict(f"Git cannot store the patched files: {error.said}", kind="filter") from None
        return Added(
            {path: entry and TreeEntry(entry.mode, stored[self.lead + path]) for path, entry in files.items()},
            {
                name.removeprefix(self.lead): driver
                for name, driver in filters.items()
                if self._converts(driver) and present[name].mode != LINK
            },
        )

    def _add(self, work: Path, index: Files, names: Collection[str]) -> tuple[dict[str, str], dict[str, str]]:
        own = read_inside(common_directory(self.git), "info/attributes", RULES_LIMIT) or b""
        encoded = b"\n* -working-tree-encoding\n" if self.from_commit else b""
        (self.scratch.git.directory / "info/attributes").write_bytes(own + encoded)
        work.with_name("index").write_bytes(index_file(index))
        default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/attributes")
        settings = {
            "core.attributesFile": os.path.expanduser(self.settings.get("core.attributesfile", default)),
            "core.autocrlf": self.settings.get("core.autocrlf", "false"),
        }
        options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        git = partial(
            self.scratch.git,
            *("-C", str(work), "--work-tree=.", *options),
            index=work.with_name("index"),
            deadline=self.scratch.deadline,
        )
        asked = b"".join(os.fsencode(name) + b"\0" for name in names)
        git("update-index", "--add", "--replace", "-z", "--stdin", stdin=asked)
        stored = {name: fields[1] for fields, name in records(git("ls-files", "--stage", "-z"))}
        words = os.fsdecode(git("check-attr", "--cached", "-z", "--stdin", "filter", stdin=asked)).split("\0")
        return stored, dict(zip(words[::3], words[2::3], strict=False))

    def _converts(self, driver: str) -> bool:
        """LFS counts even where it is not installed: every other clone would take the raw bytes for a fault."""
        return driver == "lfs" or any(self.settings.get(f"filter.{driver}.{step}") for step in ("clean", "process"))
