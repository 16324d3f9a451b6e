"""Where a repository's Python lies."""

import posixpath
import re

from loopbox.images.ecosystems.project import Project

_MANIFEST = r"(pyproject\.toml|setup\.py|setup\.cfg|Pipfile|tox\.ini|requirements[^/]*\.txt|pylock[^/]*\.toml)"
_ASIDE = re.compile(
    r"(^|/)(\.[^/]+|tests?|testing|testdata|fixtures?|examples?|samples?|demos?|docs?|bench\w*|_?vendor(ed)?"
    r"|third[-_]?party|templates?|node_modules|scripts|tools|ci)(/|$)",
    re.IGNORECASE,
)
_MOST = 200


def homes(project: Project) -> list[str]:
    """The top, unless it declares nothing. Then the folders nearest to it that do."""
    if project.matching(rf"{_MANIFEST}|requirements/[^/]+\.txt|[^/]+\.py"):
        return ["."]
    found = folders_with(project, _MANIFEST)
    return [folder for folder in found if folder.count("/") == found[0].count("/")] or ["."]


def folders_with(project: Project, name: str) -> list[str]:
    """Those near the top that could hold a part of the product, the shallowest first."""
    folders = dict.fromkeys(map(posixpath.dirname, project.matching(rf"([^/]+/){{1,3}}{name}")))
    return [folder for folder in folders if not _ASIDE.search(folder)][:_MOST]
