"""GitLab, where a pull request is a merge request."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from loopbox.agent.models.loose_json import Json, at, mappings, number, string
from loopbox.workspaces.source.sites import Site

from .api import ForgeError, ignoring
from .base import Ci, Description, Forge, Pull, PullState, Repository, strings

_DEVELOPER = 30
_DRAFT = "Draft: "
_STATES: dict[str, PullState] = {"merged": "merged", "closed": "closed"}
_PIPELINES: dict[str, Ci | None] = {
    "": None,
    "skipped": None,
    "success": "passing",
    "failed": "failing",
    "canceled": "failing",
}
_CONFLICTS = {"can_be_merged": False, "cannot_be_merged": True}
"""In any other state, GitLab has yet to work it out."""


class GitLab(Forge):
    pace = ((60, 60),)
    head_ref = "refs/merge-requests/{}/head"

    @staticmethod
    def api_of(site: Site) -> str:
        return f"{site.root}/api/v4"

    def repository(self, path: str) -> Repository:
        repository = _repository(self.api.get(_project(path)))
        if self.site.token and not repository.may_push:
            with ignoring(404):  # A project does not show the rights that come from an invited group.
                member = self.api.get(f"/projects/{repository.id}/members/all/{number(self.user, 'id')}")
                return replace(repository, may_push=number(member, "access_level") >= _DEVELOPER)
        return repository

    def repositories(self, owner: str, topic: str) -> list[Repository]:
        name, query = quote(owner, safe=""), {"order_by": "id", "sort": "asc", **({"topic": topic} if topic else {})}
        if not owner:
            return self._projects("/projects", **query)
        with ignoring(404):
            return self._projects(f"/groups/{name}/projects", include_subgroups="true", with_shared="false", **query)
        return self._projects(f"/users/{name}/projects", **query)

    def own_fork(self, repository: Repository) -> Repository | None:
        forks = map(_repository, self._list(f"{_project(repository.path)}/forks", owned="true"))
        return next((fork for fork in forks if fork.owner == string(self.user, "username")), None)

    def make_fork(self, repository: Repository) -> Repository:
        forking, name = f"{_project(repository.path)}/fork", repository.path.replace("/", "-")
        with ignoring(409):  # The user has a project of that name.
            return _repository(self.api.write("POST", forking))
        return self.own_fork(repository) or _repository(self.api.write("POST", forking, name=name, path=name))

    def _pulls_from(self, repository: Repository, head: Repository, branch: str) -> Iterator[Pull]:
        found = self._list(f"{_project(repository.path)}/merge_requests", state="all", source_branch=branch)
        return (_pull(one) for one in found if number(one, "source_project_id") == head.id)

    def pull(self, path: str, number: int) -> Pull:
        return _pull(self.api.get(_request(path, number)))

    def open_pull(self, repository: Repository, head: Repository, branch: str, base: str, text: Description) -> Pull:
        fields = {"source_branch": branch, "target_branch": base, "target_project_id": repository.id}
        words = {"title": _titled(text.title, draft=text.draft), "description": _without_quick_actions(text.body)}
        return _pull(self.api.write("POST", f"{_project(head.path)}/merge_requests", **fields, **words))

    def rewrite(self, path: str, pull: Pull, base: str, text: Description) -> None:
        title = {"title": _titled(text.title, draft=pull.draft)} if text.title else {}
        self.api.write(
            "PUT", self._at(path, pull), **title, description=_without_quick_actions(text.body), target_branch=base
        )

    def add_to(self, path: str, pull: Pull, labels: Sequence[str], reviewers: Sequence[str]) -> None:
        fields: Json = {"add_labels": ",".join(labels)} if labels else {}
        if reviewers:
            already = mappings(self.api.get(_request(path, pull.number)), "reviewers")
            fields["reviewer_ids"] = sorted({number(one, "id") for one in [*already, *map(self._named, reviewers)]})
        if not fields:
            return
        # GitLab drops what the user may not set, and says nothing.
        now = self.api.write("PUT", self._at(path, pull), **fields)
        taken = {label.lower() for label in strings(now, "labels")}
        people = {string(one, "username").lower() for one in mappings(now, "reviewers")}
        wanted = filter(None, map(str.strip, ",".join(labels).split(",")))
        lacking = [f"the label {label}" for label in wanted if label.lower() not in taken]
        lacking += [f"the reviewer {name}" for name in reviewers if name.lower() not in people]
        if lacking:
            raise ForgeError(
                f"{path} did not take {', '.join(lacking)}. That needs a role there, and a second reviewer needs a "
                "paid plan. Leave out what cannot be set.",
                403,
            )

    def close_pull(self, path: str, pull: Pull) -> None:
        self.api.write("PUT", self._at(path, pull), state_event="close")

    def ci(self, path: str, pull: Pull) -> Ci | None:
        return _PIPELINES.get(string(self.api.get(_request(path, pull.number)), "head_pipeline", "status"), "pending")

    def keep_comment(self, path: str, pull: Pull, marker: str, body: str) -> None:
        notes, body = f"{self._at(path, pull)}/notes", _without_quick_actions(body)
        marked = (one for one in self._list(notes) if string(one, "body").startswith(marker))
        if not (own := next((one for one in marked if at(one, "author", "id") == self.user.get("id")), None)):
            self.api.write("POST", notes, body=body)
        elif own["body"].strip() != body.strip():
            self.api.write("PUT", f"{notes}/{number(own, 'id')}", body=body)

    def _at(self, path: str, pull: Pull) -> str:
        """Where it is now. A renamed project takes no write at its old path."""
        project, found, _ = self.site.path_of(pull.url).partition("/-/merge_requests/")
        return _request(project if found else path, pull.number)

    def _projects(self, path: str, **query: Any) -> list[Repository]:
        """Without a token, a project does not say whether it is archived, but a list can be asked for either kind."""
        if self.site.token:
            return list(map(_repository, self._list(path, **query)))
        return [
            replace(_repository(one), archived=archived)
            for archived in (False, True)
            for one in self._list(path, **query, archived=archived)
        ]

    def _named(self, name: str) -> Json:
        if found := mappings(self.api.get("/users", username=name)):
            return found[0]
        raise ForgeError(f"{self.site.root} has no user {name}. Check --reviewer.", 404)

    def _list(self, path: str, **query: Any) -> Iterator[Json]:
        return self.api.pages(path, per_page=100, **query)


def _project(path: str) -> str:
    return f"/projects/{quote(path, safe='')}"


def _request(path: str, number: int) -> str:
    return f"{_project(path)}/merge_requests/{number}"


def _titled(title: str, *, draft: bool) -> str:
    return _DRAFT + title if draft and not re.match(r"(?i)draft:|\[draft\]|\(draft\)", title) else title


def _without_quick_actions(text: str) -> str:
    """GitLab obeys a line such as `/merge` in the user's name, and older versions misread where a fence ends."""
    return re.sub(r"(?m)^(?=/\w+(\s|$))", " ", text.replace("\r", ""))


def _repository(found: Any) -> Repository:
    levels = (number(found, "permissions", way, "access_level") for way in ("project_access", "group_access"))
    return Repository(
        number(found, "id"),
        string(found, "path_with_namespace"),
        string(found, "http_url_to_repo"),
        string(found, "ssh_url_to_repo"),
        may_push=max(levels) >= _DEVELOPER,
        archived=bool(at(found, "archived")),
        is_fork=bool(at(found, "forked_from_project")),
        empty=bool(at(found, "empty_repo")),
        topics=strings(found, "topics"),
    )


def _pull(found: Any) -> Pull:
    return Pull(
        number(found, "iid"),
        string(found, "web_url"),
        _STATES.get(string(found, "state"), "open"),
        string(found, "target_branch"),
        string(found, "sha"),
        draft=bool(at(found, "draft")),
        conflicts=_CONFLICTS.get(string(found, "merge_status"), bool(at(found, "has_conflicts")) or None),
        body=string(found, "description"),
    )
