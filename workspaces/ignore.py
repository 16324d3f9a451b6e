"""Which paths are left alone: gitignore rules, caches, and names that git cannot hold.

The rules come from text that was recorded earlier, never from a tree that a box can write. They give git's answer,
and no pattern can make matching take exponential time.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from loopbox.base.tree import LINK, parents, stays_inside

RULES_LIMIT = 1 << 20

_CLASSES = {
    b"alnum": rb"a-zA-Z0-9",
    b"alpha": rb"a-zA-Z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9a-fA-F",
}
_TOKEN = re.compile(rb"\*+|\[[!^]?+(?:\]|\[:\w+:\]|\\.|[^\\])(?>(?:\[:\w+:\]|\\.|[^\]\\])*)\]|\\.|.", re.DOTALL)
_MEMBER = re.compile(rb"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_NEVER = b"(?!)"
# macOS takes these code points as absent from a name.
_UNSEEN = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def is_git(name: str) -> bool:
    return (name if name.isascii() else _UNSEEN.sub("", name)).lower() == ".git"


def git_can_hold(path: str, mode: int = 0) -> bool:
    if path.isascii() and ".git" not in path.lower():  # Nearly every path, and each is asked about.
        return stays_inside(path)
    names = path.split("/")
    if mode == LINK and any(name.lower() == ".gitmodules" for name in names):
        return False
    return stays_inside(path) and not any(map(is_git, names))


@dataclass(frozen=True)
class Caches:
    """What tools leave in a project, as gitignore rules. Each language has its own, so they are handed in."""

    rules: tuple[str, ...] = ()
    installed: tuple[str, ...] = ()
    """Copied like any other folder, but a patch adds no new one."""
    marks: tuple[str, ...] = ()
    """A new folder that holds a file of this name is a cache."""

    def never_copied(self, path: str, is_folder: bool) -> bool:
        """Unless it is tracked."""
        return bool(match(self._text, path, is_folder))

    @cached_property
    def never_added(self) -> str:
        """The rules for what a patch does not add."""
        return self._text + "".join(f"{rule}\n" for rule in self.installed)

    @cached_property
    def _text(self) -> str:
        # The second is what a file tool leaves if its box is killed in mid-write.
        return "".join(f"{rule}\n" for rule in (".DS_Store", ".loopbox-writing-*", *self.rules))


NO_CACHES = Caches()


class RuleFile(NamedTuple):
    folder: str
    text: str
    lead: str = ""
    """For a file above the source: the way from there down to it, with a last slash."""
    top: bool = False
    """A repository starts here, so rules from further up do not apply."""


class IgnoreRules:
    def __init__(self, files: Iterable[RuleFile] = ()) -> None:
        self.files: list[RuleFile] = []
        self._by_folder: defaultdict[str, list[RuleFile]] = defaultdict(list)
        for file in files:
            self.add(file)

    def add(self, file: RuleFile) -> None:
        """Within a folder, a later file outranks an earlier one."""
        self.files.append(file)
        self._by_folder[file.folder].insert(0, file)

    def ignore(self, path: str, is_folder: bool) -> bool:
        """Judges the path itself. All that lies in an ignored folder is ignored too: callers keep track of that."""
        return bool(self.verdict(path, is_folder))

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """None if no rule matches."""
        for folder in (*parents(path), "") if self.files else ():
            for file in self._by_folder.get(folder, ()):
                verdict = match(file.text, file.lead + path[len(folder) :].lstrip("/"), is_folder)
                if verdict is not None or file.top:
                    return verdict
        return None


def match(rules: str, path: str, is_folder: bool) -> bool | None:
    """Whether the last rule that matches is a plain or a negated one. None if no rule matches."""
    pattern, verdicts = _compile(rules, is_folder)
    found = pattern.fullmatch(os.fsencode(path) + b"/")
    return verdicts[found.lastindex - 1] if found and found.lastindex else None


def literal(path: str) -> str:
    """The rule that matches just this path."""
    return "/" + re.sub(r"[\n\r]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", path))


@lru_cache(maxsize=1024)
def _compile(rules: str, is_folder: bool) -> tuple[re.Pattern[bytes], list[bool]]:
    choices, verdicts = [], []
    for line in reversed(os.fsencode(rules).removeprefix(b"\xef\xbb\xbf").split(b"\n")):
        line = line.removesuffix(b"\r")
        rule = line.rstrip(b" ")
        if rule != line and (len(rule) - len(rule.rstrip(b"\\"))) % 2:
            rule += b" "
        if rule and not rule.startswith(b"#") and (is_folder or not rule.endswith(b"/")):
            choices.append(_path_pattern(rule.removeprefix(b"!").removesuffix(b"/")) + b"()")
            verdicts.append(not rule.startswith(b"!"))
    return re.compile(b"|".join(choices) or _NEVER, re.DOTALL), verdicts


def _path_pattern(rule: bytes) -> bytes:
    """Matches a path in which every name ends in a slash."""
    names: list[list[bytes]] = [[]]
    for token in _TOKEN.findall(rule.removeprefix(b"/") if b"/" in rule else b"**/" + rule):
        if token in (b"/", b"\\/"):
            names.append([])
        else:
            names[-1].append(token)
    runs = [b""]
    for number, name in enumerate(names, 1):
        if len(name) == 1 and name[0].startswith(b"**"):
            runs.append(b"[^/]+/" if number == len(names) else b"")
        else:
            runs[-1] += _name_pattern(name) + b"/"
    return _with_gaps(runs, b"(?:[^/]*+/)*")


def _name_pattern(tokens: list[bytes]) -> bytes:
    runs = [b""]
    for token in tokens:
        if token.startswith(b"*"):
            runs.append(b"")
        elif token in (b"[", b"\\"):
            return _NEVER
        elif token.startswith(b"["):
            runs[-1] += _set_pattern(token[1:-1])
        else:
            runs[-1] += b"[^/]" if token == b"?" else re.escape(token[-1:])
    return _with_gaps(runs, b"[^/]*")


def _with_gaps(runs: list[bytes], gap: bytes) -> bytes:
    """The earliest place for a middle run is as good as any, so the search never goes back on it."""
    if len(runs) == 1:
        return runs[0]
    return runs[0] + b"".join(b"(?>%s?%s)" % (gap, run) for run in runs[1:-1]) + gap + runs[-1]


def _set_pattern(body: bytes) -> bytes:
    negated = body.startswith((b"!", b"^"))
    members = b""
    for name, first, last in _MEMBER.findall(body[negated:]):
        if name and name not in _CLASSES:
            return _NEVER
        members += _CLASSES[name] if name else rb"\x%02x-\x%02x" % (first[0], max(first, last)[0])
    return b"(?!/)[%s%s]" % (b"^" * negated, members) if members else _NEVER
