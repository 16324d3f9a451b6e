"""Where a repository's Python lies."""

import posixpath
import re

from loopbox.images.ecosystems.project import Project, within

_DECLARING = {
    "pyproject.toml": r"(?m)^\s*\[*(project|build-system|dependency-groups|tool\.(poetry|uv|flit|hatch|pdm|tox))\b",
    "setup.cfg": r"(?m)^\[(metadata|options)",
    "tox.ini": r"(?m)^\[testenv",
    **dict.fromkeys(("setup.py", "Pipfile", "requirements", "tox.toml", "pylock.toml"), ""),
}
_LISTS = r"([^/]*requirements[^/]*\.(txt|in)|pylock[^/]*\.toml)"
_NO_PRODUCT = (
    r"\.[^/]+|tests?|testdata|fixtures?|examples?|samples?|demos?|docs?|bench\w*|_?vendor(ed)?|third[-_]?party"
    r"|templates?|node_modules"
)
_MOST = 200


def homes(project: Project) -> list[str]:
    """The top, unless it declares nothing. Then the folders nearest to it that do."""
    if declares(project, "."):
        return ["."]
    candidates = folders_with(
        project, f"({'|'.join(map(re.escape, _DECLARING))}|{_LISTS})", "|testing|scripts|tools|ci"
    )
    found = [folder for folder in candidates if declares(project, folder)]
    return [folder for folder in found if folder.count("/") == found[0].count("/")] or ["."]


def declares(project: Project, folder: str) -> bool:
    """A package, dependencies or a way to test. A linter's settings are none of those."""
    paths = ((within(folder, name), sign) for name, sign in _DECLARING.items())
    lists = project.matching(("" if folder == "." else f"{re.escape(folder)}/") + _LISTS)
    return bool(lists) or any(project.has(path) and re.search(sign, project.text(path)) for path, sign in paths)


def folders_with(project: Project, name: str, more_aside: str = "") -> list[str]:
    """Those near the top that could hold a part of the product, the shallowest first."""
    aside = re.compile(f"(^|/)({_NO_PRODUCT}{more_aside})(/|$)", re.IGNORECASE)
    folders = dict.fromkeys(map(posixpath.dirname, project.matching(rf"([^/]+/){{1,5}}{name}")))
    return [folder for folder in folders if not aside.search(folder)][:_MOST]
