"""The version of a language that a project's files ask for."""

import re
from collections.abc import Mapping

from .project import Project

NUMBER = r"(\d+(?:\.\d+)*)"


def asked_version(project: Project, tools: str, own: Mapping[str, str]) -> str | None:
    """`own` has a regular expression for each of the language's files. `tools` is one for its name in asdf and mise."""
    managers = {
        ".tool-versions": rf"(?m)^[ \t]*(?:{tools})[ \t]+(?:[a-z]+-)*{NUMBER}",
        **dict.fromkeys(("mise.toml", ".mise.toml"), rf"""(?m)^(?:{tools}) *= *\[? *["'](?:[a-z]+-)*{NUMBER}"""),
    }
    signs = (*own.items(), *managers.items())
    return next((found[1] for path, sign in signs if (found := re.search(sign, project.text(path)))), None)


def toolchain(name: str, version: str | None, parts: int) -> str:
    """Only so many parts of the version count, since conda-forge lacks many a patch release."""
    return f"{name}={'.'.join(version.split('.')[:parts])}" if version else name
