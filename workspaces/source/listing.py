"""A folder on the host with the repository around it, and the list of the files to copy."""

import os
from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import Shrank, parents, read_inside
from loopbox.base.units import size_text
from loopbox.workspaces.git import Git
from loopbox.workspaces.ignore import RuleFile, literal
from loopbox.workspaces.store.objects import folders_of

from .selection import Selection


@dataclass(frozen=True)
class LocalFolder:
    """A local folder, and the repository around it if there is one."""

    folder: Path
    root: Path
    git: Git | None = None
    bare: bool = False

    @property
    def prefix(self) -> str:
        return "/".join(self.folder.relative_to(self.root).parts)

    @property
    def lead(self) -> str:
        """`prefix` with a last slash, or nothing at the top."""
        return os.path.join(self.prefix, "")


def locate(location: str | Path) -> LocalFolder:
    name = one_line(str(location), 300)
    try:
        os.listdir(os.path.expanduser(location))
        folder = Path(location).expanduser().resolve()
    except NotADirectoryError:
        raise InputError(f"{name} is a file. Give --repo the folder that holds the project.") from None
    except (FileNotFoundError, ValueError, RuntimeError):
        raise InputError(f"There is no folder {name!r}. Give --repo a folder or a git URL.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Give --repo a folder that you can read.") from None
    if all(os.path.exists(folder / part) for part in ("HEAD", "objects", "refs")) and not repository_at(folder):
        return LocalFolder(folder, folder, Git(folder), bare=True)
    for root in (folder, *folder.parents):
        if git := repository_at(root):
            return LocalFolder(folder, root, git)
    return LocalFolder(folder, folder)


def repository_at(folder: Path) -> Git | None:
    """None also for a `.git` file that points nowhere, as in a copied worktree."""
    directory = folder / ".git"
    if os.path.isfile(directory):
        text = os.fsdecode(read_inside(folder, ".git", 8192) or b"")
        directory = folder / text.removeprefix("gitdir: ").rstrip("\r\n\0")
    return Git(Path(os.path.realpath(directory))) if os.path.isfile(directory / "HEAD") else None


def common_directory(git: Git) -> Path:
    """What a worktree shares with its main repository."""
    text = os.fsdecode(read_inside(git.directory, "commondir", 8192) or b"")
    return Path(os.path.realpath(git.directory / text.rstrip("\r\n")))


class Committed(NamedTuple):
    git: Git
    mode: int
    oid: str
    size: int


@dataclass
class Listing:
    """The files to copy, as they are found."""

    max_files: int
    max_bytes: int
    folder: Path | None = None
    selection: Selection = field(default_factory=Selection)
    on_disk: dict[str, os.stat_result] = field(default_factory=dict)
    committed: dict[str, Committed] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    empty_submodules: list[str] = field(default_factory=list)
    rules: list[RuleFile] = field(default_factory=list)
    withheld: dict[str, bool] = field(default_factory=dict)
    """By path, with a last slash for a folder: whether it is a secret."""
    size: int = 0
    from_checkout: bool = False
    """Whether a repository's files were taken as they are on disk."""

    def withhold(self, paths: Collection[str], folders: Container[str]) -> None:
        """Keep `paths` out with all that they hold, whether they are tracked, included or neither."""
        if paths := set(paths) - self.selection.excluded:
            self.withheld |= {path + "/" * (path in folders): False for path in paths if self.takes_tracked(path)}
            self.selection = replace(self.selection, excluded=self.selection.excluded | paths)

    def takes_tracked(self, path: str) -> bool:
        if (verdict := self.selection.tracked(path)) == "withheld":
            self.withheld[path] = True
        return verdict == "copied"

    def seal(self) -> tuple[str, ...]:
        """Add the rules that keep withheld paths out of every patch, which could else write over the user's files.

        Returns those paths, secrets first. A folder stands for all that it holds, unless some of that is copied.
        """
        if not self.withheld:
            return ()
        used = folders_of([*self.on_disk, *self.committed])
        whole = {name[:-1] for name in self.withheld if name.endswith("/")} - used
        names = [
            name
            for name in self.withheld
            if name.rstrip("/") not in used and whole.isdisjoint(parents(name.rstrip("/")))
        ]
        by_folder = defaultdict(list)
        for name in names:
            folder, _, last = name.rstrip("/").rpartition("/")
            by_folder[folder].append(literal(last))
        self.rules += [RuleFile(folder, "\n".join(rules)) for folder, rules in by_folder.items()]
        return tuple(sorted(names, key=lambda name: (not self.withheld[name], name.rstrip("/").count("/"), name)))

    def count(self, size: int) -> None:
        self.size += size
        if len(self.on_disk) + len(self.committed) > self.max_files:
            raise self.too_many()
        if self.size > self.max_bytes:
            raise InputError(
                f"The source is larger than {size_text(self.max_bytes)}. Give --repo a subfolder, ignore what is not "
                "needed, or raise the limit with --max-source-size."
            )

    def too_many(self) -> InputError:
        return InputError(
            f"The source has more than {self.max_files:,} files. Give --repo a subfolder, ignore what is not "
            "needed, or raise the limit with --max-files."
        )

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except (PermissionError, Shrank) as error:
            where = one_line(f"{self.folder}/{path}", 300)
            raise InputError(f"Cannot copy {where}: {error.strerror}. Fix that, or add it to .gitignore.") from None
