"""GitHub, and GitHub Enterprise."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any
from urllib.parse import quote, urlsplit

from loopbox.agent.models.loose_json import Json, at, number, string
from loopbox.workspaces.source.sites import Site

from .api import ForgeError
from .base import Ci, Description, Forge, Pull, PullState, Repository
from .pacing import Pace

_SEARCH_GIVES = 1000
_NEWEST_FORKS = 500


class GitHub(Forge):
    pace: Pace = ((1, 1), (80, 60), (500, 3600))
    head_ref = "refs/pull/{}/head"
    _page: tuple[str, int] = ("per_page", 100)

    @staticmethod
    def api_of(site: Site) -> str:
        host = urlsplit(site.root).netloc
        return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{site.root}/api/v3"

    def repository(self, path: str) -> Repository:
        return self._repository(self.api.get(at_repo(path)))

    def repositories(self, owner: str, topic: str) -> Iterator[Repository]:
        if not owner:
            return map(self._repository, self._with_topic(topic))
        try:
            found = list(self._list(f"/orgs/{quote(owner, safe='')}/repos"))
        except ForgeError as error:
            if error.status != 404:
                raise
            found = list(self._of_user(owner))
        return map(self._repository, found)

    def own_fork(self, repository: Repository) -> Repository | None:
        """By its usual name. If that was taken it has another, and is looked for among the newest."""
        login = string(self.user, "login")
        with absent_is_fine():
            found = self.api.get(at_repo(f"{login}/{repository.path.rpartition('/')[2]}"))
            if repository.id in (number(found, "parent", "id"), number(found, "source", "id")):
                return self._repository(found)
        forks = islice(self._list(f"{at_repo(repository.path)}/forks", sort="newest"), _NEWEST_FORKS)
        return next((fork for fork in map(self._repository, forks) if fork.owner == login), None)

    def make_fork(self, repository: Repository) -> Repository:
        return self._repository(self.api.write("POST", f"{at_repo(repository.path)}/forks"))

    def _pulls_from(self, repository: Repository, head: Repository, branch: str) -> Iterator[Pull]:
        found = self._list(f"{at_repo(repository.path)}/pulls", state="all", head=f"{head.owner}:{branch}")
        return (self._pull(one) for one in found if number(one, "head", "repo", "id") in (0, head.id))

    def pull(self, path: str, number: int) -> Pull:
        return self._pull(self.api.get(f"{at_repo(path)}/pulls/{number}"))

    def open_pull(self, repository: Repository, head: Repository, branch: str, base: str, text: Description) -> Pull:
        source = branch if head.id == repository.id else f"{head.owner}:{branch}"
        fields = {"head": source, "base": base, "body": text.body, **self._titled(text.title, draft=text.draft)}
        return self._pull(self.api.write("POST", f"{at_repo(repository.path)}/pulls", **fields))

    def rewrite(self, path: str, pull: Pull, base: str, text: Description) -> None:
        fields = {"body": text.body} | (
            {"title": self._titled(text.title, draft=pull.draft)["title"]} if text.title else {}
        )
        self.api.write(
            "PATCH", f"{at_repo(path)}/pulls/{pull.number}", **fields, **({} if base == pull.base else {"base": base})
        )

    def add_to(self, path: str, pull: Pull, text: Description) -> None:
        if text.reviewers:
            people = [name for name in text.reviewers if "/" not in name]
            teams = [name.rpartition("/")[2] for name in text.reviewers if "/" in name]
            asking = f"{at_repo(path)}/pulls/{pull.number}/requested_reviewers"
            self.api.write("POST", asking, reviewers=people, team_reviewers=teams)
        if text.labels:
            given = self.api.write("POST", f"{at_repo(path)}/issues/{pull.number}/labels", labels=list(text.labels))
            has = {string(label, "name").lower() for label in given or ()}
            if lacking := [label for label in text.labels if label.lower() not in has]:
                raise ForgeError(f"{path} has no label {', '.join(lacking)}. Make it there, or leave it out.", 404)

    def close_pull(self, path: str, pull: Pull) -> None:
        self.api.write("PATCH", f"{at_repo(path)}/pulls/{pull.number}", state="closed")

    def ci(self, path: str, pull: Pull) -> Ci | None:
        states, whole = set[str](), False
        with absent_is_fine(403):  # A fine-grained token may see a pull request and not its checks.
            states.update(self._states(f"{at_repo(path)}/commits/{quote(pull.head, safe='')}"))
            whole = True
        if states & {"failure", "error", "timed_out", "startup_failure", "cancelled"}:
            return "failing"
        if not whole:
            return None
        return "pending" if states - {"success", "neutral", "skipped", "warning"} else "passing" if states else None

    def keep_comment(self, path: str, pull: Pull, marker: str, body: str) -> None:
        comments = f"{at_repo(path)}/issues/{pull.number}/comments"
        marked = (one for one in self._list(comments) if string(one, "body").startswith(marker))
        if not (own := next(filter(self._wrote, marked), None)):
            self.api.write("POST", comments, body=body)
        elif own["body"].strip() != body.strip():
            self.api.write("PATCH", f"{at_repo(path)}/issues/comments/{number(own, 'id')}", body=body)

    def _wrote(self, comment: Json) -> bool:
        try:
            return string(comment, "user", "login") == string(self.user, "login")
        except ForgeError as error:  # A workflow's token is nobody's.
            if error.status != 403:
                raise
            return string(comment, "user", "type") == "Bot"

    def _list(self, path: str, inner: str = "", **query: Any) -> Iterator[Json]:
        return self.api.pages(path, inner, **dict([self._page]), **query)

    def _of_user(self, owner: str) -> Iterable[Json]:
        """The list of a user's has only public ones, even for that user."""
        with absent_is_fine(403):
            if self.site.token and string(self.user, "login").lower() == owner.lower():
                return self._list("/user/repos", affiliation="owner")
        return self._list(f"/users/{quote(owner, safe='')}/repos")

    def _with_topic(self, topic: str) -> Iterable[Json]:
        words = f"topic:{topic} fork:true"
        total = number(self.api.get("/search/repositories", q=words, per_page=1), "total_count")
        if total > _SEARCH_GIVES:
            raise ForgeError(
                f"GitHub lists only {_SEARCH_GIVES:,} of the repositories with that topic. Name an owner too."
            )
        found = {number(one, "id"): one for one in self._list("/search/repositories", "items", q=words)}
        if len(found) < total:  # A search may time out, or change its order between pages.
            raise ForgeError(f"GitHub's search gave {len(found):,} of {total:,}. Try again, or name an owner too.")
        return found.values()

    def _states(self, commit: str) -> Iterator[str]:
        yield from (string(one, "state") for one in self._list(f"{commit}/status", "statuses"))
        yield from (string(one, "conclusion") for one in self._list(f"{commit}/check-runs", "check_runs"))

    def _titled(self, title: str, *, draft: bool) -> Json:
        return {"title": title, "draft": draft}

    def _repository(self, found: Any) -> Repository:
        return Repository(
            number(found, "id"),
            string(found, "full_name"),
            string(found, "clone_url"),
            string(found, "ssh_url"),
            # An app's token is told that it may do nothing, not even read.
            may_push=bool(at(found, "permissions", "push") or not at(found, "permissions", "pull")),
            archived=bool(at(found, "archived")),
            is_fork=bool(at(found, "fork")),
            empty=bool(at(found, "empty")),
            topics=at(found, "topics") or (),
        )

    def _pull(self, found: Any) -> Pull:
        state: PullState = "merged" if at(found, "merged_at") else "open" if at(found, "state") == "open" else "closed"
        mergeable = at(found, "mergeable")
        return Pull(
            number(found, "number"),
            string(found, "html_url"),
            state,
            string(found, "base", "ref"),
            string(found, "head", "sha"),
            draft=bool(at(found, "draft")),
            conflicts=None if mergeable is None else not mergeable,
            body=string(found, "body"),
        )


def at_repo(path: str) -> str:
    return f"/repos/{quote(path)}"


@contextmanager
def absent_is_fine(status: int = 404) -> Iterator[None]:
    try:
        yield
    except ForgeError as error:
        if error.status != status:
            raise
