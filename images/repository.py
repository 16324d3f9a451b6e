"""A git repository in an image, read by the host's git.

Git sees only a copy of its index, refs and objects, as plain files. Settings, links and alternates stay behind, since
they could point it at the host's own files or programs.
"""

import os
import posixpath
import re
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.tree import read_inside
from loopbox.workspaces.git import Git
from loopbox.workspaces.ignore import git_can_hold
from loopbox.workspaces.source import Source

from .docker import ImageFiles
from .unpack import unpack

_STATE = re.compile(r"HEAD|config|index|sharedindex\.\w+|packed-refs|shallow|refs/.+|reftable/[^/]+")
_OBJECTS = re.compile(r"objects/(pack|[0-9a-f]{2})/[^/]+")
_FORMATS = re.compile(rb"(?im)^\s*(objectformat *= *sha256|refstorage *= *reftable)\s*$")


class ImageRepository:
    def __init__(self, files: ImageFiles, root: str, copy: Path, limits: Source, deadline: Deadline) -> None:
        """`root` is the top of its work tree in the image. Raises FileNotFoundError if there is no repository."""
        self.root, self.git = root, Git(copy)
        self._files, self._limits, self._deadline = files, limits, deadline
        self._directory = posixpath.join(root, ".git")
        if pointer := os.fsdecode(files.read(self._directory, 4096)):  # As in a submodule or a worktree.
            self._directory = posixpath.join(root, pointer.removeprefix("gitdir: ").rstrip("\r\n\0"))
        self._copy(_STATE)
        if not (copy / "HEAD").is_file():
            raise FileNotFoundError(self._directory)
        formats = _FORMATS.findall(read_inside(copy, "config", 1 << 20) or b"")
        (copy / "config").write_bytes(b"\n".join([b"[core]\nrepositoryformatversion = 1\n[extensions]", *formats, b""]))
        for folder in ("objects", "refs"):
            (copy / folder).mkdir(exist_ok=True)

    def tracked(self, folder: str) -> list[str]:
        """The paths in its index that lie under `folder` of the image, from there."""
        lead = self.lead(folder)
        names = os.fsdecode(self.git("ls-files", "-z", deadline=self._deadline)).split("\0")
        return [name[len(lead) :] for name in names if name.startswith(lead) and git_can_hold(name)]

    def lead(self, folder: str) -> str:
        """The way from its top to `folder`, with a last slash."""
        return f"{folder}/"[len(self.root) :].lstrip("/")

    def branch(self, name: str) -> str | None:
        """The full name of the branch that `git checkout` would take."""
        refs = (f"refs/heads/{name}", f"refs/remotes/origin/{name}")
        return next((ref for ref in refs if self.git.line("rev-parse", "--verify", ref, deadline=self._deadline)), None)

    def commit(self, ref: str) -> str | None:
        """Brings the history along, which nothing else needs."""
        self._copy(_OBJECTS)
        return self.git.commit(ref, self._deadline) or self.git.commit(f"refs/remotes/origin/{ref}", self._deadline)

    def _copy(self, names: re.Pattern[str]) -> None:
        with self._files.archive(f"{self._directory}/.") as archive:
            unpack(
                archive,
                self.git.directory,
                lambda name, member: (member.isreg() or member.islnk()) and bool(names.fullmatch(name)),
                self._limits,
                self._deadline,
            )
