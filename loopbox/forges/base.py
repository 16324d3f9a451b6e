"""What loopbox needs of a forge."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from loopbox.agent.models.loose_json import Json
from loopbox.workspaces.source.sites import Site

from .api import Api
from .pacing import Pace

PullState = Literal["open", "merged", "closed"]
Ci = Literal["passing", "failing", "pending"]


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


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: PullState
    base: str
    head: str
    """Its commit."""
    draft: bool = False
    conflicts: bool | None = None
    """None while the forge does not say."""
    body: str = ""


@dataclass(frozen=True)
class Description:
    title: str
    body: str
    draft: bool = False
    labels: Sequence[str] = ()
    reviewers: Sequence[str] = ()


class Forge(ABC):
    """A `path` is that of a repository, such as `team/app`. Every method raises ForgeError."""

    pace: Pace = ()
    head_ref: str
    """Where git has the commit of a pull request, with `{}` for its number."""

    def __init__(self, api: Api) -> None:
        self.api, self.site = api, api.site

    def close(self) -> None:
        self.api.close()

    @cached_property
    def user(self) -> Json:
        return dict(self.api.get("/user"))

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
    def repositories(self, owner: str, topic: str) -> Iterator[Repository]:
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
    def open_pull(self, repository: Repository, head: Repository, branch: str, base: str, text: Description) -> Pull:
        """Without its labels and reviewers."""

    @abstractmethod
    def rewrite(self, path: str, pull: Pull, base: str, text: Description) -> None:
        """Its body, its base, and its title unless that is empty. It stays a draft, or none."""

    @abstractmethod
    def add_to(self, path: str, pull: Pull, text: Description) -> None:
        """Its labels and reviewers, beside those that it has."""

    @abstractmethod
    def close_pull(self, path: str, pull: Pull) -> None: ...

    @abstractmethod
    def ci(self, path: str, pull: Pull) -> Ci | None: ...

    @abstractmethod
    def keep_comment(self, path: str, pull: Pull, marker: str, body: str) -> None:
        """Write it, in the place of the user's own comment that starts with `marker`."""
