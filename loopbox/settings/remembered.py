"""The settings that `loopbox init` keeps for one repository. They lie in the user's config folder, never in it."""

import hashlib
import os
import re
from pathlib import Path

import platformdirs

from loopbox.base.urls import without_login
from loopbox.workspaces.source import is_url


def place_for(repo: str) -> Path:
    known_as = without_login(repo).rstrip("/").removesuffix(".git") if is_url(repo) else os.path.realpath(repo)
    name = re.sub(r"[^\w.-]", "_", known_as.rpartition("/")[2], flags=re.ASCII)[:60]
    digest = hashlib.sha256(os.fsencode(known_as)).hexdigest()[:12]
    return platformdirs.user_config_path("loopbox") / "repositories" / f"{name}-{digest}.toml"


def remembered_for(repo: str | None) -> tuple[str, Path] | None:
    """The repository and its file. If none is named, the nearest around the current folder that has a file."""
    here = Path.cwd()
    for folder in [repo] if repo else map(str, (here, *here.parents)):
        if os.path.isfile(place := place_for(folder)):
            return folder, place
        if os.path.lexists(os.path.join(folder, ".git")):
            break
    return None
