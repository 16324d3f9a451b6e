"""Apply the sections of a patch to files in a private store. Git sees no work tree, so it can write to none."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import LINK, parents, stays_inside
from loopbox.workspaces.git import Git, GitError, records
from loopbox.workspaces.ignore import git_can_hold
from loopbox.workspaces.store.objects import Files, TreeEntry, folders_of, index_file

from .diffs import Section
from .joining import joined


class Rejected(Exception):
    """The patch does not fit these paths."""

    def __init__(self, paths: Collection[str], said: str) -> None:
        self.paths, self.said = paths, said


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
    for (_, by_number), group in groupby(sections, lambda section: (section.commit, _inserts_by_number(section))):
        step = _fitted(list(group), after, read, reverse="--reverse" in options)
        wanted = (*options, "--unidiff-zero") if by_number else options
        _check_links(step, after)
        try:
            after = _apply(step, after, store, deadline, wanted)
        except GitError as error:
            raise Rejected(_misfits(step, after, store, deadline, wanted), error.said) from None
    if clashes := folders_of(after) & after.keys():
        raise Rejected(clashes, "a file is in the way of a folder")
    return after


def _inserts_by_number(section: Section) -> bool:
    """Git would put lines that have no context at the end of the file, unless it is told to expect them."""
    return any(line.startswith(b"@@") and re.match(rb"@@ -[1-9]\d*,0 ", line) for line in section.body)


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
