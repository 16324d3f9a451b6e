"""What a file's name says of it: its language, and whether it is code or prose."""

from functools import cache

from loopbox.images.ecosystems import all_ecosystems, gathered
from loopbox.images.ecosystems.base import Ecosystem
from loopbox.workspaces.ignore import match


def language_of(path: str) -> Ecosystem | None:
    """None unless loopbox can read the source of that language."""
    return next((one for one in all_ecosystems() if match("\n".join(one.sources), path, False)), None)


def is_code(path: str) -> bool:
    return path.endswith(_code_endings())


def is_prose(path: str) -> bool:
    return path.endswith((".md", ".rst", ".adoc"))


@cache
def _code_endings() -> tuple[str, ...]:
    globs = gathered(lambda ecosystem: (*ecosystem.compiled, *ecosystem.interpreted))
    return tuple(glob.removeprefix("*") for glob in globs)
