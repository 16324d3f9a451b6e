"""Cached set-ups. Each is an image, and a folder that is named after the image's id, so the two always match."""

import hashlib
import hmac
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopbox.base import folders
from loopbox.base.cache import private_cache
from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.tree import remove_tree
from loopbox.sandbox.box import Engine
from loopbox.sandbox.docker.errors import engine_errors

from .docker import api_of

REPOSITORY = "loopbox-setup"
_SETUPS = "setups"


@dataclass(frozen=True)
class CachedSetup:
    """Either half may have been removed by hand."""

    key: str
    image: str | None
    folder: Path | None
    used: float
    """When a run last began with it."""


def setups_folder() -> Path:
    return folders.cache() / _SETUPS


def making_folder(key: str) -> Path:
    """Where a set-up is stored until it is whole."""
    return private_cache(_SETUPS) / f"making-{key}"


def key_of(inputs: str) -> str:
    """The inputs hold secrets, and the key is in an image's name, which reports show. Salted, it allows no guessing."""
    salt = private_cache("keys") / "setup"
    with folders.locked(salt.with_suffix(".lock"), Deadline()):
        if not salt.exists():
            folders.write_whole(salt, os.urandom(32))
    return _mark() + hmac.new(salt.read_bytes(), inputs.encode(), "sha256").hexdigest()[:24]


def _mark() -> str:
    """Of this cache. Others may share the engine, and their set-ups are neither replaced nor removed."""
    return hashlib.sha256(os.fsencode(folders.cache())).hexdigest()[:8] + "-"


def folder_of(image_id: str) -> Path:
    return setups_folder() / image_id.removeprefix("sha256:")[:24]


def cached_setups(engine: Engine) -> list[CachedSetup]:
    """Oldest first."""
    used = {}
    for path in setups_folder().glob("*"):
        with suppress(FileNotFoundError):
            used[path] = path.lstat().st_mtime
    found = []
    if api := api_of(engine):
        with engine_errors("list images"):
            images = api.images(name=REPOSITORY)
        for image in images:
            folder = folder_of(image["Id"])
            for tag in (tag for tag in image["RepoTags"] or () if f"{REPOSITORY}:{_mark()}" in tag):
                kept = folder if folder in used else None
                found.append(CachedSetup(tag.rpartition(":")[2], tag, kept, used.pop(folder, image["Created"])))
    found += [CachedSetup(path.name.removeprefix("making-"), None, path, when) for path, when in used.items()]
    return sorted(found, key=lambda setup: setup.used)


def remove_setup(engine: Engine, setup: CachedSetup) -> None:
    """Raises SandboxError, and keeps both halves, while it is being made or a box runs on it."""
    from docker.errors import NotFound

    try:
        with folders.locked(folders.cache() / "locks" / f"setup-{setup.key}"):
            if setup.image and (api := api_of(engine)):
                with engine_errors(f"remove the image {setup.image}"), suppress(NotFound):
                    api.remove_image(setup.image)
            if setup.folder:
                remove_tree(setup.folder)
    except BlockingIOError:
        raise SandboxError(f"The set-up {setup.key} is in use. Try again when its run has ended.") from None
