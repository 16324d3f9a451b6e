"""The Dockerfiles that come with loopbox. They keep to ARG, FROM, RUN and ENV, which `mirror` can follow too."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from .ecosystems import shipped_images

DEFAULT = "python"
FROM_MIRROR = "loopbox.mirror"
"""The label of an image that was made from the host's Debian mirror."""


def shipped_names() -> tuple[str, ...]:
    return (DEFAULT, *shipped_images())


@dataclass(frozen=True)
class Recipe:
    name: str

    @property
    def dockerfile(self) -> str:
        if self.name == DEFAULT:
            return Path(__file__).with_name("python.Dockerfile").read_text()
        image, template = shipped_images()[self.name], Path(__file__).with_name("language.Dockerfile").read_text()
        text = template.format(summary=image.summary, packages=" ".join(image.packages))
        variables = " ".join(f"{name}={_word(value)}" for name, value in image.variables.items())
        return f"{text}ENV {variables}\n" if variables else text

    @property
    def parent(self) -> "Recipe | None":
        return None if self.name == DEFAULT else Recipe(DEFAULT)

    @property
    def tag(self) -> str:
        text = self.dockerfile + (self.parent.tag if self.parent else "")
        return f"loopbox-{self.name}:{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    @property
    def base(self) -> str:
        return self.parent.tag if self.parent else self._argument("BASE")

    @property
    def packages(self) -> list[str]:
        return self._argument("PACKAGES").split()

    @property
    def variables(self) -> list[str]:
        """Its ENV lines, after its parent's."""
        return [*(self.parent.variables if self.parent else ()), *(f"ENV {rest}" for rest in self.instructions("ENV"))]

    def instructions(self, word: str) -> list[str]:
        return re.findall(rf"^{word} (.*)", self.dockerfile.replace("\\\n", ""), re.MULTILINE)

    def _argument(self, name: str) -> str:
        defaults = dict(item.partition("=")[::2] for item in self.instructions("ARG"))
        return defaults[name].strip('"')


def _word(value: str) -> str:
    return value if value.isalnum() else json.dumps(value)
