"""A set of files at rest: packs, and a manifest, which is written last. None of them changes or names a host path.

The manifest lists the files of one pack itself. A large source is cut into `parts`, each a pack with a list of its own.
"""

import json
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.folders import flush, write_whole
from loopbox.base.text import one_line
from loopbox.base.tree import Blob, parents
from loopbox.workspaces.ignore import RuleFile

from .objects import PackWriter, TreeEntry, folders_of, inflate, read_loose, writing_pack
from .parts import PART_NAME, read_list

PACKS = "objects/pack"
MANIFEST = "manifest.json"
_OWN = "baseline"
"""The name of the pack whose files the manifest lists."""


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
    places: dict[str, tuple[int, int, str]] = field(default_factory=dict)
    """For each object, its offset, its size and the name of its pack."""
    parts: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path, *, with_parts: bool = True) -> Self:
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            files, places = fields.pop("files", {}), fields.pop("places", {})
            saved = cls(folder, **fields)
            saved.take(_OWN, files, places)
            saved.rules = [RuleFile(*file) for file in saved.rules]
            if not all(map(PART_NAME.fullmatch, saved.parts)):
                raise ValueError("a part has a wrong name")
            for name in saved.parts if with_parts else ():
                saved.take(name, *read_list(folder / PACKS, name))
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"The files stored in {folder} are missing or damaged ({error}). Start a new run."
            ) from None
        return saved

    def take(self, pack: str, files: Mapping[str, tuple[int, str]], places: Mapping[str, tuple[int, int]]) -> None:
        self.files.update(zip(files, map(TreeEntry._make, files.values()), strict=True))
        self.places.update({oid: (offset, size, pack) for oid, (offset, size) in places.items()})

    @contextmanager
    def writing(self, level: int, deadline: Deadline) -> Iterator[PackWriter]:
        """Store it in one pack."""
        with writing_pack(self.folder / PACKS / f"pack-{_OWN}", level, deadline) as pack:
            yield pack
        self.take(_OWN, {}, pack.places)
        self.save(files=self.files, places=pack.places)

    def save(self, **own_pack: object) -> None:
        names = [item.name for item in fields(self) if item.name not in ("folder", "files", "places")]
        values = {name: getattr(self, name) for name in names}
        flush([self.folder / name for name in self.stored if name != MANIFEST])
        write_whole(self.folder / MANIFEST, json.dumps(values | own_pack).encode())

    @property
    def packs(self) -> list[str]:
        """The files that git reads, as paths in `folder`."""
        return [f"{PACKS}/pack-{name}.{suffix}" for name in self.parts or [_OWN] for suffix in ("pack", "idx")]

    @property
    def stored(self) -> list[str]:
        """All that it needs of `folder`."""
        return [MANIFEST, *self.packs, *(f"{PACKS}/pack-{name}.json" for name in self.parts)]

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
        """From a pack, or from the loose objects that patches have put beside them."""
        if entry.oid not in self.places:
            return read_loose(self.folder, entry)
        offset, size, pack = self.places[entry.oid]
        return Blob(entry.mode, size, inflate(f"{self.folder}/{PACKS}/pack-{pack}.pack", offset))


@contextmanager
def disk_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (OSError, zlib.error) as error:
        raise SandboxError(
            f"Could not {doing}: {one_line(str(error), 300)}. Check the disk and its permissions."
        ) from error
