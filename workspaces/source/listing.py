"""Choose the files of a folder on disk: the tracked and the unignored ones, in submodules too.

Git is asked only which paths its index holds. The bytes come from the disk as they are, so a file that a filter or
LFS filled in keeps its real content, and no filter runs.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.units import size_text
from loopbox.workspaces.git import Git
from loopbox.workspaces.ignore import CACHES, RULES_LIMIT, IgnoreRules, RuleFile, git_can_hold, match
from loopbox.workspaces.store.objects import folders_of
from loopbox.workspaces.tree import Shrank, Tree, git_mode, parents, read_inside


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
    excluded: frozenset[str] = frozenset()
    on_disk: dict[str, os.stat_result] = field(default_factory=dict)
    committed: dict[str, Committed] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    rules: list[RuleFile] = field(default_factory=list)
    size: int = 0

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


class _Within(NamedTuple):
    """What a folder hands down to its entries."""

    git: Git | None
    ignored: bool = False
    included: bool = False
    secret: bool = False


def list_folder(
    listing: Listing, place: LocalFolder, include: tuple[str, ...], deadline: Deadline, *, only_included: bool = False
) -> LocalFolder:
    """Returns the place as it was read: a folder that the repository around it ignores is a plain folder."""
    walk = _Walk(listing, include, deadline, only_included)
    start = _Within(None)
    if place.git:
        start = _Within(place.git, ignored=walk.enter_repository("", place.git, place.root, place.prefix))
        if start.ignored and not walk.tracked:
            return list_folder(listing, LocalFolder(place.folder, place.folder), include, deadline)
    pending = [("", start)]
    with Tree(place.folder) as tree:
        while pending:
            folder, within = pending.pop()
            with listing.reading(folder):
                pending += reversed(walk.visit(tree, place.folder, folder, within))
    if not only_included:
        listing.rules += walk.rules.files
    return place


class _Walk:
    def __init__(self, listing: Listing, include: tuple[str, ...], deadline: Deadline, only_included: bool) -> None:
        self.listing, self.deadline, self.only_included = listing, deadline, only_included
        globs = ["/" + glob[2:] if glob.startswith("./") else glob for glob in include]
        self.include = "\n".join(globs)
        # A wide glob must not bring in a file of secrets by accident.
        self.include_secrets = "\n".join(glob for glob in globs if ".env" in glob)
        self.tracked: set[str] = set()
        self.rules = IgnoreRules()

    def enter_repository(self, folder: str, git: Git, root: Path, prefix: str = "") -> bool:
        """Learn what it tracks and ignores. Returns whether it ignores `prefix`."""
        lead = prefix + "/" if prefix else ""
        names = os.fsdecode(git("ls-files", "-z", deadline=self.deadline)).split("\0")
        paths = [os.path.join(folder, name[len(lead) :]) for name in names if name and name.startswith(lead)]
        self.tracked.update(paths, folders_of(paths))
        above = [RuleFile("", _rules_in(common_directory(git), "info/exclude"), top=True)]
        if prefix:
            above += [RuleFile(at, _rules_in(root / at, ".gitignore")) for at in ["", *sorted(parents(prefix))]]
        for file in above:
            self.rules.add(RuleFile(folder, file.text, lead[len(file.folder) :].lstrip("/"), file.top))
        return bool(prefix) and any(IgnoreRules(above).ignore(path, True) for path in (prefix, *parents(prefix)))

    def visit(self, tree: Tree, top: Path, folder: str, within: _Within) -> list[tuple[str, _Within]]:
        """List one folder's files, and return the folders to visit next."""
        entries = tree.list(folder)
        if folder and f"{folder}/.git" in entries and (nested := repository_at(top / folder)):
            if within.git and common_directory(nested) == common_directory(within.git):
                return []  # Another worktree of the same repository holds another branch.
            self.enter_repository(folder, nested, top / folder)
            within = within._replace(git=nested, ignored=within.ignored and folder not in self.tracked)
        if (name := os.path.join(folder, ".gitignore")) in entries:
            self.rules.add(RuleFile(folder, os.fsdecode(tree.read(name, RULES_LIMIT) or b"")))
        if folder and not entries and self.wanted(folder, within):
            self.listing.empty_folders.append(folder)
        below = []
        for path, status in entries.items():
            self.deadline.check()
            if path in self.listing.excluded or not git_can_hold(path, git_mode(status)):
                continue
            if stat.S_ISDIR(status.st_mode):
                inner = self.judge(path, True, within)
                if path in self.tracked or self.include or self.wanted(path, inner):
                    below.append((path, inner))
            elif git_mode(status) and self.wanted_file(path, within):
                self.listing.on_disk[path] = status
                self.listing.count(status.st_size)
        return below

    def judge(self, path: str, is_folder: bool, within: _Within) -> _Within:
        secret = within.secret or path.rpartition("/")[2].startswith(".env")
        return _Within(
            within.git,
            within.ignored or self.rules.ignore(path, is_folder) or bool(match(CACHES, path, is_folder)),
            (within.included and secret == within.secret)
            or bool(match(self.include_secrets if secret else self.include, path, is_folder)),
            secret,
        )

    def wanted(self, path: str, judged: _Within) -> bool:
        if self.only_included:
            return judged.included and path not in self.listing.committed
        return judged.included or not (judged.ignored or judged.secret)

    def wanted_file(self, path: str, within: _Within) -> bool:
        if path in self.tracked:
            return not self.only_included
        return self.wanted(path, self.judge(path, False, within))


def _rules_in(folder: Path, name: str) -> str:
    return os.fsdecode(read_inside(folder, name, RULES_LIMIT) or b"")
