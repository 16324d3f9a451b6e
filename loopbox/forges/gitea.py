"""Gitea and Forgejo, whose API follows GitHub's."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from loopbox.agent.models.loose_json import Json, number, string
from loopbox.workspaces.source.sites import Site

from .base import Pull, Repository
from .github import GitHub, at_repo

_DRAFT = "WIP: "


class Gitea(GitHub):
    pace = ()
    tells_conflicts_of_drafts = False
    _page = ("limit", 50)

    @staticmethod
    def api_of(site: Site) -> str:
        return f"{site.root}/api/v1"

    def own_fork(self, repository: Repository) -> Repository | None:
        forks = map(self._repository, self._list(f"{at_repo(repository.path)}/forks"))
        return next((fork for fork in forks if fork.owner == string(self.user, "login")), None)

    def _pulls_from(self, repository: Repository, head: Repository, branch: str) -> Iterator[Pull]:
        """The label keeps the branch's name after the branch is gone."""
        found = self._list(f"{at_repo(repository.path)}/pulls", state="all")
        return (
            self._pull(one)
            for one in found
            if (number(one, "head", "repo_id"), string(one, "head", "label")) == (head.id, branch)
        )

    def _of_user(self, owner: str) -> Iterable[Json]:
        return self._list(f"/users/{quote(owner, safe='')}/repos")

    def _with_topic(self, topic: str) -> Iterable[Json]:
        return self._list("/repos/search", "data", q=topic, topic="true")

    def _states(self, commit: str) -> Iterator[str]:
        return (string(one, "status") for one in self._list(f"{commit}/status", "statuses"))

    def _titled(self, title: str, *, draft: bool) -> Json:
        return {"title": _DRAFT + title if draft else title}

    def _pull(self, found: Any) -> Pull:
        """Gitea calls every draft unmergeable, which says nothing about conflicts."""
        pull = super()._pull(found)
        draft = pull.draft or string(found, "title").startswith(_DRAFT)
        return replace(pull, draft=True, conflicts=None) if draft else pull
