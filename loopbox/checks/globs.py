"""Sets of paths, written as in .gitignore: the built-in lists, `--protect` and `--unprotect`."""

import os
import posixpath
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby

from loopbox.base.errors import InputError
from loopbox.base.text import one_line, visible
from loopbox.base.tree import parents
from loopbox.workspaces.ignore import match


class Globs:
    """Holds a path if a pattern matches it or a folder above it. A later `!pattern` takes paths out again."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._runs = [
            ("\n".join(rule for pattern in run for rule in _readings(pattern.removeprefix("!"))), not negated)
            for negated, run in groupby(self.patterns, lambda pattern: pattern.startswith("!"))
        ]

    def __contains__(self, path: object) -> bool:
        assert isinstance(path, str)
        folders = list(parents(path))
        for rules, held in reversed(self._runs):
            if match(rules, path, False):
                return held
            if any(match(rules, folder, True) for folder in folders):
                if held:
                    return True
                folders = []  # As in git, taking a folder out does not undo a pattern that matches the file itself.
        return False


def _readings(pattern: str) -> set[str]:
    """As a glob, as a glob whose brackets belong to a name (`pages/[slug]/*.tsx`), and as a plain name."""
    glob = re.sub(r"^[#!]", r"\\\g<0>", re.sub(r"[\n\r]", "?", pattern))
    return {glob, re.sub(r"(?<!\\)\[", r"\\[", glob), _escaped(pattern)}


def _escaped(name: str) -> str:
    return re.sub(r"[\n\r]", "?", re.sub(r"[\\*?\[\]]|^[#!]| \Z", r"\\\g<0>", name))


def check_globs(setting: str, patterns: Iterable[str]) -> None:
    """Refuse what can match nothing in any repository."""
    for pattern in patterns:
        glob = pattern.removeprefix("!") or pattern
        names = posixpath.normpath(glob).split("/")
        if not glob.strip() or "\0" in glob:
            raise _refusal(setting, pattern, "Name a file, a folder or a glob.")
        if ".." in names:
            raise _refusal(setting, pattern, "Write it from the repository's root, or as an absolute path.")


def users_globs(setting: str, patterns: Sequence[str], files: Collection[str], roots: Sequence[str] = ()) -> Globs:
    """What the user means by `patterns`. `roots` are the repository's absolute paths, on the host and in the box.

    One that matches none of `files` may be for a file that is yet to come. It is refused only if it cannot be.
    """
    check_globs(setting, patterns)
    meant: list[str] = []
    for pattern in patterns:
        if pattern.startswith("!") and not _matches(f"\\{pattern}", files):
            if not meant or pattern == "!":
                raise _refusal(setting, pattern, "A `!` takes paths out of a glob before it, so give that one first.")
            meant.append("!" + _from_root(pattern[1:], files, roots))
        else:
            meant.append(re.sub("^!", r"\\!", _from_root(pattern, files, roots)))
    globs = Globs(meant)
    # An --unprotect that misses leaves the rules as they were. A --protect that misses would look like a guard.
    for glob in unmatched(globs, files) if setting == "protect" else ():
        if remedy := _mistaken(glob, [file for file in files if file not in globs], roots):
            raise _refusal(setting, patterns[meant.index(glob)], remedy)
    return globs


def unmatched(globs: Globs, files: Collection[str]) -> list[str]:
    return [glob for glob in globs.patterns if not glob.startswith("!") and not _matches(glob, files)]


def _matches(glob: str, files: Iterable[str]) -> bool:
    return any(map(Globs([glob]).__contains__, files))


def _from_root(pattern: str, files: Collection[str], roots: Sequence[str]) -> str:
    """A leading slash is the repository's root if that matches a file, and else it may be the file system's."""
    last = "/" if pattern.endswith("/") else ""
    path = re.sub("^//", "/", posixpath.normpath(pattern))
    if pattern.startswith(("/", "~")) and not _matches(path + last, files):
        given = os.path.expanduser(path)
        # The last name is kept, since a link is a path of its own.
        real = os.path.join(os.path.realpath(os.path.dirname(given)), os.path.basename(given))
        places = [f"{place}/" for place in (given, real, os.path.realpath(given))]
        inside = (place[len(root) : -1] for place in places for root in roots if place.startswith(f"{root}/"))
        path = next(inside, given)
    if path in ("", ".", "/"):
        return "*"
    anchored = "/" in pattern.rstrip("/") and "/" not in path
    return "/" * anchored + path + last


def _mistaken(glob: str, unprotected: Sequence[str], roots: Sequence[str]) -> str | None:
    """The remedy for a glob that matches no file, if it was meant to."""
    if re.search(r"(?<!\\),", glob):
        return "Give each path or glob its own --protect. Write a comma in a name as `\\,`."
    if len(words := glob.split()) > 1 and any(_matches(word, unprotected) for word in words):
        return "Give each path or glob its own --protect."
    for other in _respellings(glob, roots):
        if other != glob and _matches(other, unprotected):
            return f"Did you mean {_flag('protect', other)}?"
    alike = Globs([_folded(glob)])
    if file := next((file for file in unprotected if _folded(file) in alike), None):
        return f"The repository spells it differently: {one_line(file, 200)}."
    if file := next((folder for folder in parents(glob.lstrip("/")) if folder in unprotected), None):
        return f"{one_line(file, 200)} is a file or a link, not a folder. Name the place that it leads to."
    top, _, rest = glob.removeprefix("/").partition("/")
    known = any(file.startswith(f"{top}/") for file in unprotected)
    if glob.startswith("/") and rest and not known and os.path.isdir(f"/{top}"):
        return f"It is outside the repository. For a new folder {one_line(top)}/ in it, drop the first slash."
    return None


def _respellings(glob: str, roots: Sequence[str]) -> Iterator[str]:
    yield glob.strip().strip("'\"").rstrip("/")
    yield glob.replace("\\", "/").removeprefix("./")
    yield glob.partition("::")[0]
    # Written from a folder above the repository, as `--repo` is.
    names = glob.lstrip("/").split("/")
    for depth in range(1, len(names) + 1):
        if any(root.split("/")[-depth:] == names[:depth] for root in roots) and any(names[depth:]):
            yield "/".join(names[depth:])


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _refusal(setting: str, pattern: str, remedy: str) -> InputError:
    return InputError(f"{one_line(_flag(setting, pattern), 300)} can match nothing. {remedy}", setting=setting)


def _flag(setting: str, glob: str) -> str:
    return f"--{setting} {visible(shlex.quote(glob))}"


def unprotect_flags(paths: Iterable[str]) -> str:
    """The flags that free `paths`, ready to paste. Many files are named by their folders."""
    names = sorted(set(paths))
    if len(names) > 12:
        names = sorted({name.partition("/")[0] + "/" if "/" in name else name for name in names})
    return " ".join(_flag("unprotect", _escaped(name)) for name in names)
