"""From what `--image` says to a reference that the engine accepts."""

import hashlib
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SetupError
from loopbox.sandbox.box import Engine
from loopbox.sandbox.docker.errors import engine_errors

from .docker import Progress, api_of, build, inspect, pull
from .recipe import DEFAULT, Recipe, shipped_names
from .shipped import shipped_image

if TYPE_CHECKING:
    from docker import APIClient

HOST = "host"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(rf"(?:\w[\w.-]*(?::\d+)?/)?{_PART}(?:/{_PART})*(?::\w[\w.-]*)?(?:@\w+:[0-9a-f]+)?", re.ASCII)
_DOCKERFILE = re.compile(r"(.*\.)?(docker|container)file(\.[^:]*)?", re.IGNORECASE)
_HEREDOC = re.compile(
    rb"""(?m)^[ \t]*(?i:ONBUILD +)?(?i:RUN|COPY|ADD)\b(?:\\\r?\n|.)*?(?<!<)<<-?["']?(\w+)(?s:.*?)^[ \t]*\1\r?$"""
)
_CHECK_NAME = "Check the name, or `docker login` if it is private"


def resolve_image(
    engine: Engine, image: str, deadline: Deadline, progress: Progress, platform: str | None = None
) -> str:
    """`image` is a shipped name, a Dockerfile's path, or a reference, which is pulled if the engine lacks it.

    The shipped images are always for the engine's own platform.
    """
    api, platform = api_of(engine), platform or os.environ.get("DOCKER_DEFAULT_PLATFORM") or None
    if api is None:
        if image in (DEFAULT, HOST):
            return HOST
        raise InputError(f"The {engine.name} engine runs the host's programs. Drop --image, or use --engine docker.")
    if image in shipped_names():
        return shipped_image(api, Recipe(image), deadline, progress)
    if dockerfile := _as_dockerfile(image):
        return _build_dockerfile(api, dockerfile, platform, deadline, progress)
    choices = f"--image takes {', '.join(shipped_names())}, a Dockerfile's path, or a reference such as python:3.13"
    if len(image) > 512 or not _REFERENCE.fullmatch(image):
        raise InputError(f"{image[:200]!r} is no image: {choices}.")
    if not is_for(inspect(api, image, deadline), platform):
        progress(f"Pulling {image}")
        try:
            pull(api, image, deadline, progress, platform)
        except SetupError as error:
            raise SetupError(f"{error}\n{pull_remedy(str(error), platform) or f'{_CHECK_NAME}: {choices}.'}") from error
    return image


def is_for(image: Mapping[str, Any] | None, platform: str | None) -> bool:
    return bool(image and (not platform or image.get("Architecture") in platform.split("/")))


def pull_remedy(said: str, platform: str | None) -> str | None:
    """For what an engine says of an image that exists, but not for this processor."""
    if not re.search(r"no matching manifest|no match for platform|no image found in (manifest list|image index)", said):
        return None
    other = "linux/arm64" if "amd64" in (platform or said) else "linux/amd64"
    return f"The image is not made for this platform. If the engine can emulate another, add --platform {other}."


def _as_dockerfile(image: str) -> Path | None:
    """A file that happens to be named like an image, such as ./ubuntu, is never built unasked."""
    named = _DOCKERFILE.fullmatch(os.path.basename(image)) and (
        os.path.isfile(image) or not _REFERENCE.fullmatch(image)
    )
    if not (named or image.startswith((".", "/", "~"))):
        return None
    path = Path(os.path.abspath(os.path.expanduser(image)))
    if os.path.isdir(path):
        path /= "Dockerfile"
    if not os.path.isfile(path):
        raise InputError(f"There is no Dockerfile at {path}. Check the path given to --image.")
    return path


def _build_dockerfile(
    api: "APIClient", path: Path, platform: str | None, deadline: Deadline, progress: Progress
) -> str:
    """Only the engine's cache knows whether the files that it copies have changed, so this always asks for a build."""
    if _HEREDOC.search(path.read_bytes()):
        line = shlex.join(["docker", "build", "-t", "my-image", "-f", str(path), str(path.parent)])
        raise InputError(
            f"{path} has a here-document, whose body the engine's classic builder would drop. "
            f"Build it with `{line}`, and give --image my-image."
        )
    key = hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
    progress(f"Building {path}")
    with folders.locked(folders.cache() / "locks" / f"dockerfile-{key}", deadline):
        image_id = build(
            api, str(path), deadline, progress, path=str(path.parent), dockerfile=path.name, platform=platform
        )
    # A tag of its own, so that a later build cannot change the image under a run.
    version = image_id.removeprefix("sha256:")[:12]
    with engine_errors("tag the image"):
        api.tag(image_id, "loopbox-custom", version)
    return f"loopbox-custom:{version}"
