"""Agents other than loopbox's own, as data. The user's `agents` have the same form as the known ones."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from loopbox.agent.models.endpoint import WireName
from loopbox.base.toml import load_toml

from .values import FEW, BoxText, BoxTexts, Environment, Value, as_list

OWN = "loopbox"
"""As `--agent`, it takes back one that a config file names."""
AgentCommand = Annotated[BoxText, Field(min_length=1, max_length=20_000)]
"""Linux allows one argument 128 KB, and a character may take four bytes."""


def _pinned(package: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*(\[[\w.,-]+\])?==[\w.!+-]+", package, re.ASCII):
        raise ValueError("should be a package of the Python index at one version, such as aider-chat==0.86.2")
    return package


class AgentSetting(Value):
    command: AgentCommand
    resumes: bool = False
    """With `$LOOPBOX_RESUMING` set, the command goes on in its last session, and needs only what is new."""
    packages: Annotated[tuple[Annotated[str, AfterValidator(_pinned)], ...], BeforeValidator(as_list), FEW] = ()
    python: Annotated[str, Field(pattern=r"^3\.\d{1,2}$")] | None = None
    """Without it, the packages are only unpacked, for the programs that they hold."""
    wires: Annotated[tuple[WireName, ...], BeforeValidator(as_list)] = ()
    """Those that it can speak. With none, the server is not asked which it speaks."""
    env: Environment = Field(default_factory=dict)
    leaves: Annotated[BoxTexts, FEW] = ()
    """What it writes into the workspace for itself, as gitignore rules."""

    @property
    def version(self) -> str | None:
        return self.packages[0].partition("==")[2] if self.packages else None


@cache
def known_agents() -> dict[str, AgentSetting]:
    tables = load_toml(files(__package__).joinpath("agents.toml").read_text())
    return {name: AgentSetting.model_validate(table) for name, table in tables.items()}


def agent_named(given: str, users: Mapping[str, AgentSetting]) -> AgentSetting:
    """Anything but a name is a command."""
    return users.get(given) or known_agents().get(given) or AgentSetting(command=given)
