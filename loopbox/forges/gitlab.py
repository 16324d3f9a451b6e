"""GitLab, where a pull request is a merge request."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from loopbox.agent.models.loose_json import Json, at, mappings, number, string
from loopbox.workspaces.source.sites import Site

from .api import ForgeError
from .base import Ci, Description, Forge, Pull, PullState, Repository

_DEVELOPER = 30
_DRAFT = "Draft: "
_STATES: dict[str, PullState] = {"merged": "merged", "closed": "closed"}
_PIPELINES: dict[str, Ci | None] = {"": None, "skipped": None, "success": "passing", "failed": "failing"}


class GitLab(Forge):
    pace = ((60, 60),)
    head_ref = "refs/merge-requests/{}/head"

    @staticmethod
    def api_of(site: Site) -> str:
        return f"{site.root}/api/v4"

    def repository(self, path: str) -> Repository:
        return _repository(self.api.get(_project(path)))

    def repositories(self, owner: str, topic: str) -> Iterator[Repository]:
        name, query = quote(owner, safe=""), {"order_by": "id", "sort": "asc", **({"topic": topic} if topic else {})}
        if not owner:
            return map(_repository, self._list("/projects", **query))
        try:
            found = list(self._list(f"/groups/{name}/projects", include_subgroups="true", with_shared="false", **query))
        except ForgeError as error:
            if error.status != 404:
                raise
            found = list(self._list(f"/users/{name}/projects", **query))
        return map(_repository, found)

    def own_fork(self, repository: Repository) -> Repository | None:
        forks = map(_repository, self._list(f"{_project(repository.path)}/forks", owned="true"))
        return next((fork for fork in forks if fork.owner == string(self.user, "username")), None)

    def make_fork(self, repository: Repository) -> Repository:
        return _repository(self.api.write("POST", f"{_project(repository.path)}/fork"))

    def _pulls_from(self, repository: Repository, head: Repository, branch: str) -> Iterator[Pull]:
        found = self._list(f"{_project(repository.path)}/merge_requests", state="all", source_branch=branch)
        return (_pull(one) for one in found if number(one, "source_project_id") == head.id)

    def pull(self, path: str, number: int) -> Pull:
        return _pull(self.api.get(_request(path, number)))

    def open_pull(self, repository: Repository, head: Repository, branch: str, base: str, text: Description) -> Pull:
        fields = {"source_branch": branch, "target_branch": base, "target_project_id": repository.id}
        words = {"title": _DRAFT * text.draft + text.title, "description": text.body}
        return _pull(self.api.write("POST", f"{_project(head.path)}/merge_requests", **fields, **words))

    def rewrite(self, path: str, pull: Pull, base: str, text: Description) -> None:
        title = _DRAFT * pull.draft + text.title
        self.api.write("PUT", _request(path, pull.number), title=title, description=text.body, target_branch=base)

    def add_to(self, path: str, pull: Pull, text: Description) -> None:
        fields: Json = {"add_labels": ",".join(text.labels)} if text.labels else {}
        if text.reviewers:
            already = mappings(self.api.get(_request(path, pull.number)), "reviewers")
            fields["reviewer_ids"] = sorted(
                {number(one, "id") for one in [*already, *map(self._named, text.reviewers)]}
            )
        if fields:
            self.api.write("PUT", _request(path, pull.number), **fields)

    def close_pull(self, path: str, pull: Pull) -> None:
        self.api.write("PUT", _request(path, pull.number), state_event="close")

    def ci(self, path: str, pull: Pull) -> Ci | None:
        return _PIPELINES.get(string(self.api.get(_request(path, pull.number)), "head_pipeline", "status"), "pending")

    def keep_comment(self, path: str, pull: Pull, marker: str, body: str) -> None:
        notes = f"{_request(path, pull.number)}/notes"
        marked = (one for one in self._list(notes) if string(one, "body").startswith(marker))
        if not (own := next((one for one in marked if at(one, "author", "id") == self.user.get("id")), None)):
            self.api.write("POST", notes, body=body)
        elif own["body"].strip() != body.strip():
            self.api.write("PUT", f"{notes}/{number(own, 'id')}", body=body)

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
        topics=at(found, "topics") or (),
    )


def _pull(found: Any) -> Pull:
    return Pull(
        number(found, "iid"),
        string(found, "web_url"),
        _STATES.get(string(found, "state"), "open"),
        string(found, "target_branch"),
        string(found, "sha"),
        draft=bool(at(found, "draft")),
        conflicts=bool(at(found, "has_conflicts")),
    )
