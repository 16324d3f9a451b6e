"""Apply the sections of a patch to files in a private store. Git sees no work tree, so it can write to none."""

import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import LINK, parents, stays_inside
from loopbox.workspaces.git import Git, GitError, records
from loopbox.workspaces.ignore import git_can_hold
from loopbox.workspaces.store.objects import Files, TreeEntry, folders_of, index_file

from .diffs import NEW_FILE, Section
from .joining import joined


class Rejected(Exception):
    """The patch does not fit these paths."""

    def __init__(self, paths: Collection[str], said: str) -> None:
        self.paths, self.said = paths, said


def placed(sections: Sequence[Section], files: Collection[str], prefix: str = "") -> list[Section]:
    """Turn the names in somebody's patch into paths, by finding how many leading folders to drop from them."""
    labels = [section.labels for section in sections if section.labels is not None]
    guess = all(section.paths[0].startswith(("a/", "b/")) for section in sections)
    usual = max(labels, default=int(guess))
    attempts = [(usual, ""), (1, ""), (0, "")]
    if prefix:  # Made at the top of a repository, for a source that is a subfolder.
        attempts.append((usual, prefix + "/"))
    choices = [[at_depth(section, depth, files, lead) for section in sections] for depth, lead in attempts]
    return max(choices, key=lambda choice: sum(section.old in files for section in choice))


def at_depth(section: Section, depth: int, files: Collection[str] = (), lead: str = "") -> Section:
    def strip(name: str) -> str:
        names = name.split("/")
        dropped = min(max(0, depth - bool(section.move)), len(names) - 1)
        # A way out of the tree stays visible, unless it only says where the two copies were kept.
        if (not names[0] or ".." in names[:dropped]) and not (dropped and dropped == section.labels):
            return name
        return "/".join(part for part in names[dropped:] if part not in (".", "")).removeprefix(lead)

    old, new = (None if name is None else strip(name) for name in (section.old, section.new))
    if old is None or new is None or section.move:
        return replace(section, old=old, new=new)
    # `diff -u x.orig x` and `diff -u x x.new` are both about x.
    path = old if old in files and (new not in files or new.startswith(old)) and stays_inside(new) else new
    if path not in files and not section.from_git and section.body[0].startswith(b"@@ -0,0 "):
        return replace(section, old=None, new=path, meta=(NEW_FILE,))
    return replace(section, old=path, new=path)


def check_paths(sections: Sequence[Section]) -> None:
    for path in (path for section in sections for path in section.paths):
        if not git_can_hold(path):
            where = "into .git" if stays_inside(path) else "outside the tree"
            raise InputError(f"The patch reaches {where} ({one_line(path, 200)}), so it is refused.")
        if len(path) > 4000 or any(len(name.encode(errors="surrogateescape")) > 255 for name in path.split("/")):
            raise InputError(f"The patch holds a name that is too long for a file ({one_line(path)}).")


def apply_sections(
    sections: Sequence[Section],
    files: Files,
    store: Path,
    read: Callable[[TreeEntry], bytes],
    deadline: Deadline,
    *options: str,
) -> dict[str, TreeEntry]:
    """The files after the patch. New content goes into `store`. Raises Rejected."""
    after = dict(files)
    for _, group in groupby(sections, lambda section: section.commit):
        step = _fitted(list(group), after, read, reverse="--reverse" in options)
        _check_links(step, after)
        try:
            after = _apply(step, after, store, deadline, options)
        except GitError as error:
            raise Rejected(_misfits(step, after, store, deadline, options), error.said) from None
    if clashes := folders_of(after) & after.keys():
        raise Rejected(clashes, "a file is in the way of a folder")
    return after


def _fitted(
    sections: list[Section], files: Files, read: Callable[[TreeEntry], bytes], *, reverse: bool
) -> list[Section]:
    times = Counter(path for section in sections for path in section.paths)
    for n, section in enumerate(sections):
        if (entry := files.get(section.old or "")) and section.body and section.body[0].startswith(b"@@"):
            target = read(entry)
            sections[n] = section.fitted(target)
            if times[section.paths[0]] == 1:  # Or it might be meant for the file as another section leaves it.
                sections[n] = joined(sections[n], target, reverse=reverse)
    return sections


def _check_links(sections: Sequence[Section], files: Files) -> None:
    removed = {section.old for section in sections if section.old != section.new and section.move != "copy"}
    added = {section.new for section in sections if any(line.endswith(b" 120000\n") for line in section.meta)}
    for path in filter(None, (section.new for section in sections)):
        for folder in parents(path):
            if folder in added or (folder in files and files[folder].mode == LINK and folder not in removed):
                raise Rejected([path], "it reaches through a link")


def _apply(
    sections: Sequence[Section], files: Files, store: Path, deadline: Deadline, options: Sequence[str]
) -> dict[str, TreeEntry]:
    git = Git(store)
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(scratch, "index")
        index.write_bytes(index_file(files))
        data = b"".join(section.render() for section in sections)
        git("apply", "--cached", "--whitespace=nowarn", *options, stdin=data, index=index, deadline=deadline)
        rows = records(git("ls-files", "--stage", "-z", index=index, deadline=deadline))
    return {path: TreeEntry(int(fields[0], 8), fields[1]) for fields, path in rows}


def _misfits(
    sections: Sequence[Section], files: Files, store: Path, deadline: Deadline, options: Sequence[str]
) -> set[str]:
    """Find the sections that fail by halving. Git's own messages cannot be read back for every file name."""
    paths = sorted({section.paths[0] for section in sections})
    if len(paths) == 1:
        return {path for section in sections for path in section.paths}
    found: set[str] = set()
    for half in (set(paths[: len(paths) // 2]), set(paths[len(paths) // 2 :])):
        part = [section for section in sections if section.paths[0] in half]
        try:
            _apply(part, files, store, deadline, options)
        except GitError:
            found |= _misfits(part, files, store, deadline, options)
        if len(found) > 10:
            break
    return found or set(paths)
