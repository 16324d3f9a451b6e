"""Cached steps of set-up. Each has a key, a folder of that name, and in the engine an image, a volume or both.

The folder is renamed into place last, and names the engine's parts, so a step is found only while it is whole.
"""

import hashlib
import hmac
import json
import os
import secrets
from collections import defaultdict
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopbox.base import folders
from loopbox.base.cache import private_cache
from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.tree import remove_tree
from loopbox.sandbox.box import Engine
from loopbox.sandbox.docker.errors import engine_errors

from .docker import api_of, inspect

if TYPE_CHECKING:
    from docker import APIClient

REPOSITORY = "loopbox-setup"
_SETUPS = "setups"
_KEY_LABEL = "loopbox.setup"
_NOTE = "note.json"


@dataclass(frozen=True)
class Saved:
    """What a step left."""

    image: str | None
    volume: str | None
    folder: Path
    """If the step had the whole project, this holds what it made there, for `Baseline.with_setup`."""


@dataclass(frozen=True)
class CachedSetup:
    """Any part may have been removed by hand."""

    key: str
    image: str | None = None
    volumes: tuple[str, ...] = ()
    folder: Path | None = None
    used: float = 0
    """When a run last began with it."""


def key_of(*inputs: object) -> str:
    """The inputs hold secrets, and the key is in an image's name, which reports show. Salted, it allows no guessing."""
    salt = private_cache("keys") / "setup"
    with folders.locked(salt.with_suffix(".lock"), Deadline()):
        if not salt.exists():
            folders.write_whole(salt, os.urandom(32))
    digest = hmac.new(salt.read_bytes(), json.dumps(inputs, sort_keys=True).encode(), "sha256")
    return _prefix() + digest.hexdigest()[:24]


def held(key: str, wait: Deadline | None = None) -> AbstractContextManager[None]:
    return folders.locked(folders.cache() / "locks" / f"setup-{key}", wait)


def recall(key: str) -> Any:
    """What `note` kept, or None. The entry counts as used."""
    with suppress(OSError, ValueError):
        os.utime(folder := _folder(key))
        return json.loads((folder / _NOTE).read_bytes())
    return None


def note(key: str, value: object) -> None:
    with suppress(OSError):
        _folder(key).mkdir(exist_ok=True)
        folders.write_whole(_folder(key) / _NOTE, json.dumps(value).encode())


def find(api: "APIClient", key: str, deadline: Deadline) -> Saved | None:
    from docker.errors import NotFound

    if not (parts := recall(key)):
        return None
    tag = f"{REPOSITORY}:{key}" if parts["image"] else None
    if tag and (inspect(api, tag, deadline) or {}).get("Id") != parts["image"]:
        return None
    with engine_errors("look up a volume"), suppress(NotFound):
        # One that was removed and then mounted is there again, empty and without labels.
        if not parts["volume"] or api.inspect_volume(parts["volume"]).get("Labels"):
            return Saved(tag, parts["volume"], _folder(key))
    return None


def begin(key: str) -> Path:
    """An empty folder in which to store a step until it is whole."""
    remove_tree(making := _folder(f"making-{key}"))
    making.mkdir()
    return making


def keep(key: str, making: Path, image_id: str | None, volume: str | None) -> Saved:
    (making / _NOTE).write_text(json.dumps({"image": image_id, "volume": volume}))
    remove_tree(_folder(key))
    return Saved(image_id and f"{REPOSITORY}:{key}", volume, making.rename(_folder(key)))


def new_volume(api: "APIClient", key: str) -> str:
    """Its name is new each time. Later steps have that name in their keys, so they are made anew too."""
    return _volume(api, key, f"{REPOSITORY}-{key}-{secrets.token_hex(3)}")


def downloads(api: "APIClient") -> str:
    """The volume in which package managers keep what they fetched, for all projects."""
    note(key := f"{_prefix()}downloads", {})
    return _volume(api, key, f"{REPOSITORY}-{key}")


def discard_parts(api: "APIClient", key: str) -> None:
    """Removes what an unfinished step left. What cannot be removed now is left to `gc`."""
    remove_tree(_folder(f"making-{key}"))
    with suppress(SandboxError):
        _remove_parts(api, CachedSetup(key, f"{REPOSITORY}:{key}", tuple(_volumes(api, f"{_KEY_LABEL}={key}")[key])))


def cached_setups(engine: Engine) -> list[CachedSetup]:
    """Newest first, since an image cannot go before those that were made from it."""
    parts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    if api := api_of(engine):
        for key, volumes in _volumes(api, _KEY_LABEL).items():
            parts[key] = {"volumes": tuple(volumes), "used": max(volumes.values())}
        with engine_errors("list images"):
            images = api.images(name=REPOSITORY)
        for image in images:
            for tag in (tag for tag in image["RepoTags"] or () if f"{REPOSITORY}:{_prefix()}" in tag):
                parts[tag.rpartition(":")[2]] |= {"image": tag, "used": image["Created"]}
    for path in (folders.cache() / _SETUPS).glob("*"):
        with suppress(FileNotFoundError):
            used = path.lstat().st_mtime
            parts[path.name.removeprefix("making-")] |= {"folder": path, "used": used}
    return sorted((CachedSetup(key, **found) for key, found in parts.items()), key=lambda setup: -setup.used)


def remove_setup(engine: Engine, setup: CachedSetup) -> None:
    """Raises SandboxError, and keeps its folder, while it is being made or a box runs on it."""
    try:
        with held(setup.key):
            if api := api_of(engine):
                _remove_parts(api, setup)
            if setup.folder:
                remove_tree(setup.folder)
    except BlockingIOError:
        raise SandboxError(f"The set-up {setup.key} is in use. Try again when its run has ended.") from None


def _remove_parts(api: "APIClient", setup: CachedSetup) -> None:
    from docker.errors import NotFound

    for volume in setup.volumes:
        with engine_errors(f"remove the volume {volume}"), suppress(NotFound):
            api.remove_volume(volume)
    if setup.image:
        with engine_errors(f"remove the image {setup.image}"), suppress(NotFound):
            api.remove_image(setup.image)


def _volume(api: "APIClient", key: str, name: str) -> str:
    with engine_errors("create a volume"):
        api.create_volume(name, labels={_KEY_LABEL: key})
    return name


def _volumes(api: "APIClient", label: str) -> defaultdict[str, dict[str, float]]:
    """When each volume was made, by its step's key and then its name."""
    found = defaultdict[str, dict[str, float]](dict)
    with engine_errors("list volumes"):
        for volume in api.volumes(filters={"label": label})["Volumes"] or ():
            if (key := volume["Labels"][_KEY_LABEL]).startswith(_prefix()):
                found[key][volume["Name"]] = datetime.fromisoformat(volume["CreatedAt"]).timestamp()
    return found


def _folder(name: str) -> Path:
    return private_cache(_SETUPS) / name


def _prefix() -> str:
    """Starts every key of this cache. Another cache may share the engine, and its set-ups are left alone."""
    return hashlib.sha256(os.fsencode(folders.cache())).hexdigest()[:8] + "-"
