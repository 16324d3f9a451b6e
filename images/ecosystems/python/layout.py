"""Where a repository's Python lies."""

import posixpath
import re
from itertools import groupby

from loopbox.images.ecosystems.project import MOST_FILES, Project, at_most, within

_DECLARING = {
    "pyproject.toml": r"(?m)^[ \t]*\[*(project|build-system|dependency-groups|tool\.(poetry|uv|flit|hatch|pdm|tox))\b",
    "setup.cfg": r"(?m)^\[(metadata|options)",
    "tox.ini": r"(?m)^\[testenv",
    **dict.fromkeys(("setup.py", "Pipfile", "requirements", "tox.toml", "pylock.toml"), ""),
}
_LISTS = r"([^/]*requirements[^/]*\.(txt|in)|pylock[^/]*\.toml)"
_NO_PRODUCT = (
    r"\.[^/]+|tests?|testdata|fixtures?|examples?|samples?|demos?|docs?|bench\w*|_?vendor(ed)?|third[-_]?party"
    r"|templates?|node_modules"
)


def homes(project: Project) -> list[str]:
    """The top, unless it declares nothing. Then the folders nearest to it that do."""
    if declares(project, "."):
        return ["."]
    names = "|".join([*map(re.escape, _DECLARING), _LISTS])
    candidates = folders_with(project, f"({names})", more_aside="|testing|scripts|tools|ci")
    for _, level in groupby(candidates, lambda folder: folder.count("/")):
        if found := [folder for folder in level if declares(project, folder)]:
            return found
    return ["."]


def declares(project: Project, folder: str) -> bool:
    """Whether it declares a package, dependencies or a way to test. A linter's settings do not count."""
    paths = ((within(folder, name), sign) for name, sign in _DECLARING.items())
    lists = project.matching(("" if folder == "." else f"{re.escape(folder)}/") + _LISTS)
    return bool(lists) or any(project.has(path) and re.search(sign, project.text(path)) for path, sign in paths)


def folders_with(project: Project, name: str, more_aside: str = "") -> list[str]:
    """The folders, down to five deep, with a file that `name` matches, less tests and the like. Shallowest first."""
    aside = re.compile(f"(^|/)({_NO_PRODUCT}{more_aside})(/|$)", re.IGNORECASE)
    folders = dict.fromkeys(map(posixpath.dirname, project.matching(rf"([^/]+/){{1,5}}{name}")))
    return at_most(MOST_FILES, "Python projects", [folder for folder in folders if not aside.search(folder)])
