"""A set of files at rest: one pack and a manifest, which is written last. Neither changes or names a host path."""

import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.folders import write_whole
from loopbox.base.text import one_line
from loopbox.base.tree import Blob, parents
from loopbox.workspaces.ignore import RuleFile

from .objects import PackWriter, TreeEntry, folders_of, inflate, read_loose

PACK = "objects/pack/pack-baseline"
_MANIFEST = "manifest.json"


@dataclass
class Snapshot:
    folder: Path
    tree: str = ""
    """The id of the source's tree; in what set-up made, of the source that it ran on."""
    prefix: str = ""
    recorded: int = field(default_factory=lambda: int(time.time()))
    files: dict[str, TreeEntry] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    replaced: dict[str, str] = field(default_factory=dict)
    """The source files that set-up changed or deleted, and the ids they had."""
    rules: list[RuleFile] = field(default_factory=list)
    places: dict[str, tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            saved = cls(folder, **json.loads((folder / _MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"The files stored in {folder} are missing or damaged ({error}). Start a new run."
            ) from None
        saved.files = {path: TreeEntry(*entry) for path, entry in saved.files.items()}
        saved.rules = [RuleFile(*file) for file in saved.rules]
        return saved

    @contextmanager
    def writing(self, level: int, deadline: Deadline) -> Iterator[PackWriter]:
        self.pack.parent.mkdir(parents=True, exist_ok=True)
        with self.pack.open("w+b") as file:
            pack = PackWriter(file, level, deadline)
            yield pack
            self.pack.with_suffix(".idx").write_bytes(pack.finish())
            file.flush()
            os.fsync(file.fileno())
        self.places = pack.places
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "folder"}
        write_whole(self.folder / _MANIFEST, json.dumps(values).encode())

    @cached_property
    def pack(self) -> Path:
        return self.folder / f"{PACK}.pack"

    @cached_property
    def folders(self) -> set[str]:
        return folders_of([*self.files, *(folder + "/" for folder in self.empty_folders)])

    def fit_to(self, source: "Snapshot") -> Self:
        """Where a source differs from the one that set-up ran on, the source wins."""

        def fits(path: str) -> bool:
            entry = source.files.get(path)
            blocked = path in source.folders or any(folder in source.files for folder in parents(path))
            return self.replaced.get(path) == (entry.oid if entry else None) and not blocked

        if self.tree == source.tree:
            return self
        files = {path: entry for path, entry in self.files.items() if fits(path)}
        return replace(self, files=files, replaced={path: oid for path, oid in self.replaced.items() if fits(path)})

    def size(self, entry: TreeEntry | None) -> int:
        return self.blob(entry).size if entry else 0

    def blob(self, entry: TreeEntry) -> Blob:
        """From the pack, or from the loose objects that patches have put beside it."""
        if entry.oid not in self.places:
            return read_loose(self.folder, entry)
        offset, size = self.places[entry.oid]
        return Blob(entry.mode, size, inflate(self.pack, offset))


@contextmanager
def disk_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (OSError, zlib.error) as error:
        raise SandboxError(
            f"Could not {doing}: {one_line(str(error), 300)}. Check the disk and its permissions."
        ) from error
