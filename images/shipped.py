"""Build an image that comes with loopbox, once: on a registry's base image, or else from the host's Debian mirror."""

import io
from typing import TYPE_CHECKING

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import LoopboxError, SetupError

from .docker import Progress, build, inspect, pull
from .recipe import FROM_MIRROR, Recipe

if TYPE_CHECKING:
    from docker import APIClient


def shipped_image(api: "APIClient", recipe: Recipe, deadline: Deadline, progress: Progress) -> str:
    tag = recipe.tag
    if inspect(api, tag, deadline):
        return tag
    if recipe.parent:
        shipped_image(api, recipe.parent, deadline, progress)
    progress(f"Building the {recipe.name} image, which is needed only once")
    with folders.locked(folders.cache() / "locks" / tag.replace(":", "-"), deadline):
        if not inspect(api, tag, deadline):
            _make(api, recipe, deadline, progress)
    return tag


def _make(api: "APIClient", recipe: Recipe, deadline: Deadline, progress: Progress) -> None:
    from .mirror import build_from_mirror

    base, first_failure = inspect(api, recipe.base, deadline), ""
    if not (base and FROM_MIRROR in (base["Config"].get("Labels") or {})):
        try:
            if not base:
                pull(api, recipe.base, deadline, progress)
            options = {"fileobj": io.BytesIO(recipe.dockerfile.encode()), "buildargs": {"BASE": recipe.base}}
            build(api, f"the {recipe.name} image", deadline, progress, tag=recipe.tag, **options)
            return
        except SetupError as error:
            first_failure = f"{error}\n"
            progress(f"No image could be built on {recipe.base}: using this host's Debian mirror")
    try:
        build_from_mirror(api, recipe, deadline, progress)
    except LoopboxError as error:
        raise SetupError(
            f"{first_failure}The host's Debian mirror did not give the {recipe.name} image: {error}\n"
            f"Let the engine reach a registry, `docker load` {recipe.tag} from another host, or use --image."
        ) from error
