"""How an ecosystem says what to install. All of it is data, which `images/setup.py` carries out."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

TOOLS = "/opt/loopbox"
"""Each toolchain is a read-only volume in here, under its name."""
ENVIRONMENT = f"{TOOLS}/env"
"""A volume for installed packages. Saving an image takes seconds on some engines, and keeping a volume takes none."""
DOWNLOADS = "/tmp/loopbox-downloads"
"""Shared by all projects in a guarded way of a step, and otherwise an empty folder."""


@dataclass(frozen=True)
class Way:
    """One way to run a step's command."""

    access: Literal["offline", "guarded", "online"] = "online"
    """A guarded way has a network, and promises to run no code but the package manager's."""
    variables: Mapping[str, str] = field(default_factory=dict)
    before: str = ""
    after: str = ""
    """Shell code around the command, which only makes things quicker."""
    why: str = ""
    """Said if the ways before it have failed."""


@dataclass(frozen=True)
class Step:
    """One command, in a box of its own. It is cached by all that it is given, and by the steps before it."""

    command: str
    """It must do the same as a user's `--setup`, since it is printed as one."""
    files: Mapping[str, bytes] | None = None
    """All that it gets of the project, by path. None gives it all, and keeps what it changes there."""
    ways: Sequence[Way] = (Way(),)
    """The first that succeeds counts."""
    saves_image: bool = True
    """False if it changes only the workspace and, where there is one, the volume that it is given."""
    only_workspace: bool = False
    """It changes nothing else, so there is neither an image nor a volume to keep."""
    creates: str | None = None
    """Where it fills a new volume. Other steps get a copy of `ENVIRONMENT` to change, if there is one."""
    heeds: tuple[str, ...] = ()
    """How the names of the variables begin that set its package index."""
    own: bool = False
    """It installs only what loopbox names, so later steps can still be guarded."""
    extra_files: Mapping[str, str] = field(default_factory=dict)
    """By their path under /tmp."""
    doing: str = "Set-up"


@dataclass(frozen=True)
class Setup:
    """What `--setup auto` makes of a project."""

    steps: Sequence[Step]
    why: str
    """The files that it comes from."""
    build: str | None = None
    image: str | None = None
    """A shipped image that it needs, other than its own language's."""
    toolchains: Sequence[str] = ()
    """As `--toolchain` takes them."""


class Found(NamedTuple):
    """A project's own test command."""

    command: str
    why: str
    guessed: bool = False
    """Only the names of some files speak for it, in a project that may be of another language."""


LackKind = Literal["module", "program", "header", "option", "hint"]
"""A hint is a word that may name a module or a program, such as one in the reason for a skip."""


class Lack(NamedTuple):
    kind: LackKind
    name: str


class Repair(NamedTuple):
    """Something more to install. It holds no version, which is read from the project each time."""

    kind: Literal["package", "extra", "system", "image"]
    name: str


@dataclass(frozen=True)
class Request:
    """What is known beside the project's files."""

    checks: str = ""
    """Their commands."""
    repairs: Sequence[Repair] = ()
    toolchains: Mapping[str, str] = field(default_factory=dict)
    """Those that the user named, each with its range of versions."""
    own_image: bool = False
    """The image is the user's, and may hold packages that should stay."""
    version_of: Callable[[str], str | None] = lambda toolchain: None
    """That which the image has. The first question about an image opens a box."""


@dataclass(frozen=True)
class NewNeeds:
    """How a patch changes the dependency lists."""

    added: Mapping[str, Sequence[str]]
    """By file: what is new, or has another version."""
    step: Step
    """Installs them on top of the set-up, from the lists alone."""
    toolchains: Sequence[str] = ()
    refused: Sequence[str] = ()
    """What cannot be installed without running its code."""


@dataclass(frozen=True)
class Toolchain:
    """A name for `--toolchain`. Any other name is just conda-forge's package."""

    name: str
    version: str | None = None
    """Shell code that prints the version that an image has. If that fits, nothing is fetched."""
    fetch: Step | None = None
    """In the place of conda-forge. It runs in the default image."""
    needs: tuple[str, ...] = ()
    environment: Step | None = None
    """Makes `ENVIRONMENT`."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """In every box."""


@dataclass(frozen=True)
class ShippedImage:
    """The default image, and some of Debian's packages."""

    name: str
    """For `--image`."""
    summary: str
    packages: tuple[str, ...]
    programs: tuple[str, ...]
    """A check or a set-up that lacks one of these is told to use the image."""
    variables: Mapping[str, str] = field(default_factory=dict)
    toolchain: str | None = None
    """One that can take its place, beside another image."""
    lacking: str | None = None
    """A regular expression for other output that shows the need for it."""

    def lacked_in(self, output: str) -> bool:
        not_found = rf"\b({'|'.join(map(re.escape, self.programs))}): (command )?not found"
        return any(re.search(sign, output) for sign in (not_found, self.lacking) if sign)
