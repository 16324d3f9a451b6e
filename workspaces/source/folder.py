"""Walk a folder on disk, submodules included, and list the files that the selection takes.

Git is asked only which paths its index holds. The bytes come from the disk as they are, so a file that a filter or
LFS filled in keeps its real content, and no filter runs.
"""

import hashlib
import os
import stat
from pathlib import Path
from typing import NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.tree import Tree, git_mode, parents, read_inside
from loopbox.base.workers import PER_FILE, expect
from loopbox.workspaces.git import Git, users_environment
from loopbox.workspaces.ignore import RULES_LIMIT, IgnoreRules, RuleFile, git_can_hold
from loopbox.workspaces.store.objects import folders_of

from .listing import Listing, LocalFolder, common_directory, repository_at
from .own_folders import own_paths
from .selection import Standing
from .sparse import SparseEntry, list_sparse

_EMPTY = {hashlib.new(name, b"blob 0\0").hexdigest() for name in ("sha1", "sha256")}


def list_folder(
    listing: Listing, place: LocalFolder, deadline: Deadline, *, only_included: bool = False
) -> LocalFolder:
    """Returns the place as it was read: a folder that the repository around it ignores is a plain folder."""
    with Tree(place.folder) as tree:
        walk = _Walk(listing, place.folder, tree, deadline, only_included)
        ignored = bool(place.git and walk.enter_repository("", place.git, place.root, place.prefix))
        if ignored and not walk.tracked:
            return list_folder(listing, LocalFolder(place.folder, place.folder), deadline, only_included=only_included)
        expect("loopbox.workspaces.recording", PER_FILE * len(walk.tracked))
        walk.add_users_rules("", place.git, place.root, place.prefix)
        pending = [_Folder("", place.git, Standing(ignored))]
        while pending:
            folder = pending.pop()
            with listing.reading(folder.path):
                pending += reversed(walk.visit(folder))
        if not only_included:
            listing.rules += walk.rules.files
            list_sparse(listing, tree, walk.sparse, deadline)
    return place


class _Folder(NamedTuple):
    path: str
    git: Git | None
    standing: Standing


class _Walk:
    def __init__(self, listing: Listing, top: Path, tree: Tree, deadline: Deadline, only_included: bool) -> None:
        self.listing, self.top, self.tree = listing, top, tree
        self.deadline, self.only_included = deadline, only_included
        self.tracked: set[str] = set()
        self.without_content: set[str] = set()
        """Tracked, but only by name: after `git add -N`, or as an empty placeholder."""
        self.sparse: dict[str, SparseEntry] = {}
        self.rules, self.users_rules = IgnoreRules(), IgnoreRules()

    def enter_repository(self, folder: str, git: Git, root: Path, prefix: str = "") -> bool:
        """Learn what it tracks and ignores. Returns whether it ignores `prefix`."""
        lead, under = prefix + "/" if prefix else "", folder + "/" if folder else ""
        paths = []
        for row in os.fsdecode(git("ls-files", "-z", "-t", "--stage", deadline=self.deadline)).split("\0"):
            fields, _, name = row.partition("\t")
            if name and name.startswith(lead):
                paths.append(path := under + name[len(lead) :])
                tag, mode, oid, _ = fields.split()
                if tag == "S":
                    self.sparse[path] = SparseEntry(git, int(mode, 8), oid)
                if oid in _EMPTY:
                    self.without_content.add(path)
        self.tracked.update(paths, folders_of(paths))
        above = [RuleFile("", _rules_in(common_directory(git), "info/exclude"), top=True)]
        if prefix:
            above += [RuleFile(at, _rules_in(root / at, ".gitignore")) for at in ["", *sorted(parents(prefix))]]
        for file in above:
            self.rules.add(RuleFile(folder, file.text, lead[len(file.folder) :].lstrip("/"), file.top))
        return bool(prefix) and any(IgnoreRules(above).ignore(path, True) for path in (prefix, *parents(prefix)))

    def add_users_rules(self, folder: str, git: Git | None, root: Path, prefix: str = "") -> None:
        """They are not recorded with the project's, so they have no say in a patch, and no box sees them."""
        if self.listing.selection.personal and (text := _users_ignore_file(git, root, self.deadline)):
            self.users_rules.add(RuleFile(folder, text, prefix + "/" if prefix else "", top=True))

    def visit(self, folder: _Folder) -> list[_Folder]:
        """List one folder's files, and return the folders to visit next."""
        here, entries = folder.path, self.tree.list(folder.path)
        wanted = here in self.tracked or folder.standing.verdict == "copied"
        if own := own_paths(here, entries, self.tree.peek, shared=not here or here in self.tracked):
            self.listing.withhold(own, {here, *(path for path in entries if stat.S_ISDIR(entries[path].st_mode))})
            if here in own:
                return []
        if here and f"{here}/.git" in entries and (nested := repository_at(self.top / here)):
            if folder.git and common_directory(nested) == common_directory(folder.git):
                return []  # Another worktree of the same repository holds another branch.
            if wanted:
                standing = folder.standing._replace(ignored=False, ignored_by_user=False)
                folder = _Folder(here, nested, standing if here in self.tracked else folder.standing)
                self.enter_repository(here, nested, self.top / here)
                self.add_users_rules(here, nested, self.top / here)
        if (name := os.path.join(here, ".gitignore")) in entries:
            self.rules.add(RuleFile(here, os.fsdecode(self.tree.read(name, RULES_LIMIT) or b"")))
        if here and not entries and self.takes(here + "/", folder.standing):
            self.listing.empty_folders.append(here)
        self.deadline.check()
        return [inner for path, status in entries.items() if (inner := self.visit_entry(folder, path, status))]

    def visit_entry(self, folder: _Folder, path: str, status: os.stat_result) -> _Folder | None:
        selection, mode = self.listing.selection, git_mode(status)
        if path in selection.excluded or not git_can_hold(path, mode):
            return None
        if stat.S_ISDIR(status.st_mode):
            standing = self.judge(path, True, folder.standing)
            if self.takes(path + "/", standing) or path in self.tracked or selection.include:
                return _Folder(path, folder.git, standing)
        elif mode and self.takes_file(path, status.st_size, folder.standing):
            self.listing.on_disk[path] = status
            self.listing.count(status.st_size)
        return None

    def judge(self, path: str, is_folder: bool, above: Standing) -> Standing:
        self.deadline.check()
        ignored, by_user = self.rules.verdict(path, is_folder), self.users_rules.ignore(path, is_folder)
        return self.listing.selection.untracked(
            path, is_folder, above, self.tree.peek, ignored=ignored, ignored_by_user=by_user
        )

    def takes_file(self, path: str, size: int, above: Standing) -> bool:
        if size and path in self.without_content and not self.only_included:
            standing = self.listing.selection.untracked(path, False, above._replace(ignored=False), self.tree.peek)
            if standing.secret and self.listing.selection.personal:
                return self.takes(path, standing)
        if path in self.tracked:
            return not self.only_included and self.listing.takes_tracked(path)
        return path not in self.listing.committed and self.takes(path, self.judge(path, False, above))

    def takes(self, name: str, standing: Standing) -> bool:
        if self.only_included and not standing.included:
            return False
        if standing.verdict == "withheld":
            self.listing.withheld[name] = standing.secret
        return standing.verdict == "copied"


def _rules_in(folder: Path, name: str) -> str:
    return os.fsdecode(read_inside(folder, name, RULES_LIMIT) or b"")


def _users_ignore_file(git: Git | None, root: Path, deadline: Deadline) -> str:
    """What `core.excludesFile` names, as the user's own git would find it. Reading a setting runs no program."""
    settings = Git(git.directory if git else Path(os.devnull), users_environment())
    name = settings.line("config", "--path", "--get", "core.excludesFile", deadline=deadline)
    if name is None:
        name = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
    path = Path(os.path.realpath(root / name))
    return _rules_in(path.parent, path.name)
