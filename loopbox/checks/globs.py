"""Globs as in .gitignore, for `--protect`, `--unprotect` and the built-in lists."""

import re
import shlex
from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from loopbox.base.errors import InputError
from loopbox.base.text import one_line, visible


class Globs:
    def __init__(self, patterns: Iterable[str], flag: str = "glob") -> None:
        lines = [re.sub(r"^\./", "/", re.sub("^#", r"\\#", pattern)) for pattern in patterns]
        lines = ["*" if line in (".", "/") else line for line in lines]
        for line in lines:
            try:
                usable = all(pattern.include is not None for pattern in GitIgnoreSpec.from_lines([line]).patterns)
            except (ValueError, re.error):
                usable = False
            if not usable or not line.strip() or ".." in line.split("/"):
                raise InputError(f"{flag} {one_line(line)!r} can match nothing. Write it as in the root's .gitignore.")
        self._spec = GitIgnoreSpec.from_lines(lines)

    def __contains__(self, path: str) -> bool:
        # A pattern's `**` does not cross a newline, which a file name may hold.
        return self._spec.match_file(path.replace("\n", "?"))


def unprotect_flags(paths: Iterable[str]) -> str:
    """The flags that free `paths`, ready to paste. Many files are named by their folders."""
    names = sorted(set(paths))
    if len(names) > 12:
        names = sorted({name.partition("/")[0] + "/" if "/" in name else name for name in names})
    escaped = (re.sub(r"[\\*?\[\]]|^!| $", lambda match: "\\" + match[0], name).replace("\n", "?") for name in names)
    return " ".join(f"--unprotect {visible(shlex.quote(name))}" for name in escaped)
