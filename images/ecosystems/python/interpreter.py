"""Which Python a project gets."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from loopbox.base.errors import SetupError
from loopbox.images.ecosystems.project import Project, within

MINORS = tuple(f"3.{minor}" for minor in range(7, 17))
_PATCHES = range(30)
_ASKING = {
    ".python-version": r"(?m)^[ \t]*(?:cpython[-@]?|python)?(3\.\d+)",
    ".tool-versions": r"(?m)^[ \t]*python[ \t]+(3\.\d+)",
    "mise.toml": r"""(?m)^python *= *\[? *["'](3\.\d+)""",
    ".mise.toml": r"""(?m)^python *= *\[? *["'](3\.\d+)""",
    "runtime.txt": r"python-(3\.\d+)",
    "Pipfile": r"""(?m)^python_(?:full_)?version *= *["'](3\.\d+)""",
}


class Python(NamedTuple):
    version: str
    """As far as it is known. The last number of one that is yet to be fetched is the highest that it may have."""
    versions: str
    """As `--toolchain` takes them."""
    needed_for: str = ""
    """What asks for another than the image's own, if anything does."""

    @property
    def why(self) -> str:
        return self.needed_for and f"Python {self.version.rpartition('.')[0]} for {self.needed_for}"


def choose_python(
    project: Project,
    folder: str,
    required: Sequence[Sequence[str]],
    in_image: str | None,
    reason: str = "requires-python",
) -> Python:
    """One specifier of each of `required` must hold.

    That which a file asks for comes first, if it fits; then the image's; then the nearest to that. Files are taken at
    their minor version, so that the image's own will do for most.
    """
    sets = list(filter(None, map(_readable, required)))

    def fits(version: str) -> bool:
        return all(any(version in one for one in alternatives) for alternatives in sets)

    patches = {minor: [patch for patch in _PATCHES if fits(f"{minor}.{patch}")] for minor in MINORS}
    own = ".".join((in_image or "3.11").split(".")[:2])
    paths = ((within(place, name), sign) for place in dict.fromkeys([folder, "."]) for name, sign in _ASKING.items())
    asked = [(found[1], path) for path, sign in paths if (found := re.search(sign, project.text(path)))]
    nearest = sorted(MINORS, key=lambda minor: abs(int(minor[2:]) - int(own.partition(".")[2]) - 0.25))
    for minor, why in (*asked, *((minor, reason) for minor in nearest)):
        if minor == own and in_image and fits(in_image):
            return Python(in_image, f"={minor}")
        if fitting := patches.get(minor):
            whole = fitting[-1] == _PATCHES[-1] and not (minor == own and in_image)
            versions = f"={minor}" if whole else f">={minor}.{fitting[0]},<={minor}.{fitting[-1]}"
            return Python(f"{minor}.{fitting[-1]}", versions, why)
    wanted = " and ".join(dict.fromkeys(" or ".join(map(str, alternatives)) for alternatives in sets))
    raise SetupError(
        f"The project asks for Python {wanted[:200]}, and --auto knows {MINORS[0]} to {MINORS[-1]}. "
        "Name one with --toolchain python=VERSION, or give --image and --setup CMD."
    )


def _readable(alternatives: Sequence[str]) -> list[SpecifierSet]:
    with suppress(ValueError):
        # People write `==3.12` and `<=3.12` for all of that version.
        texts = (re.sub(r"== *(3\.\d+)(?![.\d])", r"==\1.*", text) for text in alternatives)
        return [SpecifierSet(re.sub(r"<= *(3\.\d+)(?![.\d])", r"<=\1.99", text)) for text in texts]
    return []
