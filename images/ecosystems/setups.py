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
"""In a sealed step, the download cache that all projects share. In any other, an empty folder."""


@dataclass(frozen=True)
class Way:
    """One way to run a step's command, such as from wheels only."""

    access: Literal["offline", "guarded", "online"] = "online"
    """A guarded way has a network, and promises to run no code but the package manager's."""
    variables: Mapping[str, str] = field(default_factory=dict)
    before: str = ""
    after: str = ""
    """Shell code around the command, which only makes things quicker."""
    why: str = ""
    """Shown to the user if this way is tried after another has failed."""


@dataclass(frozen=True)
class Step:
    """One command, in a box of its own. It is cached by all that it is given, and by the steps before it."""

    command: str
    """It must do the same as a user's `--setup`, since it is printed as one."""
    files: Mapping[str, bytes] | None = None
    """The only files of the project that it gets, by path. With None it gets them all, and its changes are kept."""
    ways: Sequence[Way] = (Way(),)
    """Tried in order, until one succeeds."""
    saves_image: bool = True
    """False if it changes only the workspace and, where there is one, the volume that it is given."""
    only_workspace: bool = False
    """It changes nothing else, so there is neither an image nor a volume to keep."""
    creates: str | None = None
    """Where it fills a new volume. Other steps get a copy of `ENVIRONMENT` to change, if there is one."""
    index_prefixes: tuple[str, ...] = ()
    """The variables that set its package index start with one of these, such as `PIP_`."""
    trusted: bool = False
    """It installs only what loopbox itself names, so later steps can still be sealed (see `images/setup.py`)."""
    extra_files: Mapping[str, str] = field(default_factory=dict)
    """Files of loopbox's own making, by their absolute path under /tmp."""
    doing: str = "Set-up"
    """What progress lines call it."""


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
    """The version of a toolchain that the image has. The first question about an image opens a box."""


@dataclass(frozen=True)
class NewNeeds:
    """How a patch changes the dependency lists."""

    added: Mapping[str, Sequence[str]]
    """By file: what is new, or has another version."""
    required: Sequence[str]
    """Of those, what the project's own code runs with, as against its tests and tools."""
    step: Step | None = None
    """Installs them on top of the set-up, from the lists alone. None if only a `--build` could."""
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
    """Fetches it from somewhere other than conda-forge. It runs in the default image."""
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
    """A toolchain that gives the same programs, for a project that needs another image too."""
    lacking: str | None = None
    """A regular expression for other output that shows the need for it."""

    def lacked_in(self, output: str) -> bool:
        not_found = rf"\b({'|'.join(map(re.escape, self.programs))}): (command )?not found"
        return any(re.search(sign, output) for sign in (not_found, self.lacking) if sign)
