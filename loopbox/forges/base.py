"""What loopbox needs of a forge."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from loopbox.agent.models.loose_json import Json, at, mapping
from loopbox.base.text import one_line
from loopbox.workspaces.source.sites import Site

from .api import Api, ForgeError
from .pacing import Pace

PullState = Literal["open", "merged", "closed"]
Ci = Literal["passing", "failing", "pending"]
_ADDRESS = re.compile(r"((https?|ssh)://|\w[\w.-]*@[\w.-]+:)[!-~]{1,2000}")


@dataclass(frozen=True)
class Repository:
    id: int
    path: str
    url: str
    ssh_url: str
    may_push: bool = True
    archived: bool = False
    is_fork: bool = False
    empty: bool = False
    topics: Sequence[str] = ()

    @property
    def owner(self) -> str:
        return self.path.rpartition("/")[0]

    def address(self, *, ssh: bool) -> str:
        """Never a path: a forge's word must not make loopbox read or write a folder of this machine."""
        if not _ADDRESS.fullmatch(address := self.ssh_url if ssh else self.url):
            raise ForgeError(f"The forge gives {one_line(address)!r} as a repository's address. Check the forge.")
        return address


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: PullState
    base: str
    head: str
    """The commit that it proposes."""
    draft: bool = False
    conflicts: bool | None = None
    """None while the forge does not say."""
    body: str = ""

    def __post_init__(self) -> None:
        if not self.number:  # Else any odd answer would read as a pull request that was closed.
            raise ForgeError("The forge's answer is not a pull request. Check the address, then try again.")


@dataclass(frozen=True)
class Description:
    title: str
    body: str
    draft: bool = False


class Forge(ABC):
    """A `path` is that of a repository, such as `team/app`. Every method raises ForgeError."""

    pace: Pace = ()
    head_ref: str
    """Where git has the commit of a pull request, with `{}` for its number."""
    tells_conflicts_of_drafts = True

    def __init__(self, api: Api) -> None:
        self.api, self.site = api, api.site

    def close(self) -> None:
        self.api.close()

    @cached_property
    def user(self) -> Json:
        return mapping(self.api.get("/user"))

    def find_pull(self, repository: Repository, head: Repository, branch: str) -> Pull | None:
        """The open one from that branch of `head`, or else the latest."""
        found = list(self._pulls_from(repository, head, branch))
        return max(found, key=lambda pull: (pull.state == "open", pull.number), default=None)

    @staticmethod
    @abstractmethod
    def api_of(site: Site) -> str: ...

    @abstractmethod
    def repository(self, path: str) -> Repository: ...

    @abstractmethod
    def repositories(self, owner: str, topic: str) -> list[Repository]:
        """Of `owner`, or of the whole site if that is empty. Some may lack the topic."""

    @abstractmethod
    def own_fork(self, repository: Repository) -> Repository | None: ...

    @abstractmethod
    def make_fork(self, repository: Repository) -> Repository:
        """Its git side may not be ready yet."""

    @abstractmethod
    def _pulls_from(self, repository: Repository, head: Repository, branch: str) -> Iterator[Pull]: ...

    @abstractmethod
    def pull(self, path: str, number: int) -> Pull: ...

    @abstractmethod
    def open_pull(
        self, repository: Repository, head: Repository, branch: str, base: str, text: Description
    ) -> Pull: ...

    @abstractmethod
    def rewrite(self, path: str, pull: Pull, base: str, text: Description) -> None:
        """Set its body and base, and its title unless that is empty. Whether it is a draft does not change."""

    @abstractmethod
    def add_to(self, path: str, pull: Pull, labels: Sequence[str], reviewers: Sequence[str]) -> None:
        """Those that it has stay."""

    @abstractmethod
    def close_pull(self, path: str, pull: Pull) -> None: ...

    @abstractmethod
    def ci(self, path: str, pull: Pull) -> Ci | None: ...

    @abstractmethod
    def keep_comment(self, path: str, pull: Pull, marker: str, body: str) -> None:
        """Write it, in the place of the user's own comment that starts with `marker`."""


def strings(value: Any, *path: str) -> list[str]:
    found = at(value, *path)
    return [item for item in found if isinstance(item, str)] if isinstance(found, list) else []
