"""The images that come with loopbox. Each is tagged by a hash of its recipe, and built once."""

import hashlib
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import folders
from ..deadline import Deadline
from ..errors import LoopboxError, SetupError
from .docker import Progress, build, inspect, pull

if TYPE_CHECKING:
    from docker import APIClient

DEFAULT = "python"
NAMES = (DEFAULT, "node", "build")


@dataclass(frozen=True)
class Recipe:
    name: str

    @property
    def dockerfile(self) -> str:
        return Path(__file__).with_name(f"{self.name}.Dockerfile").read_text()

    @property
    def parent(self) -> "Recipe | None":
        return None if self.name == DEFAULT else Recipe(DEFAULT)

    @property
    def tag(self) -> str:
        text = self.dockerfile + (self.parent.tag if self.parent else "")
        return f"loopbox-{self.name}:{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    def argument(self, name: str) -> str:
        return str(re.findall(rf'^ARG {name}="?([^"\n]*)', self.dockerfile, re.MULTILINE)[0])


def shipped_image(api: "APIClient", recipe: Recipe, deadline: Deadline, progress: Progress) -> str:
    tag = recipe.tag
    if inspect(api, tag, deadline):
        return tag
    parent = shipped_image(api, recipe.parent, deadline, progress) if recipe.parent else None
    progress(f"Building the {recipe.name} image, which is needed only once")
    with folders.locked(folders.cache() / "locks" / tag.replace(":", "-"), deadline):
        if not inspect(api, tag, deadline):
            _make(api, recipe, parent, deadline, progress)
    return tag


def _make(api: "APIClient", recipe: Recipe, parent: str | None, deadline: Deadline, progress: Progress) -> None:
    from .mirror import LABEL, build_from_mirror

    def build_on(base: str, progress: Progress) -> None:
        build(
            api,
            f"the {recipe.name} image",
            deadline,
            progress,
            fileobj=io.BytesIO(recipe.dockerfile.encode()),
            buildargs={"BASE": base},
            tag=recipe.tag,
        )

    base = parent or recipe.argument("BASE")
    found = inspect(api, base, deadline)
    first_failure = ""
    if not (found and LABEL in (found["Config"].get("Labels") or {})):
        try:
            if not found:
                pull(api, base, deadline, progress)
            build_on(base, progress)
            return
        except SetupError as error:
            first_failure = f"{error}\n"
            progress(f"{base} cannot be {'built on' if found else 'pulled'}: using this host's Debian mirror")
    try:
        base = build_from_mirror(api, parent, recipe.argument("PACKAGES").split(), deadline, progress)
    except LoopboxError as error:
        raise SetupError(
            f"{first_failure}The host's Debian mirror did not give the {recipe.name} image: {error}\n"
            f"Let the engine reach a registry, `docker load` {recipe.tag} from another host, or use --image."
        ) from error
    build_on(base, lambda line: None)
