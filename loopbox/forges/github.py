"""GitHub, and GitHub Enterprise."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any
from urllib.parse import quote, urlsplit

from loopbox.agent.models.loose_json import Json, at, mappings, number, string
from loopbox.workspaces.source.sites import Site

from .api import ForgeError, ignoring
from .base import Ci, Description, Forge, Pull, PullState, Repository, strings
from .pacing import Pace

_MOST_SEARCH_RESULTS = 1000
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

    def repositories(self, owner: str, topic: str) -> list[Repository]:
        if not owner:
            return list(map(self._repository, self._with_topic(topic)))
        with ignoring(404):
            return list(map(self._repository, self._list(f"/orgs/{quote(owner, safe='')}/repos")))
        return list(map(self._repository, self._of_user(owner)))

    def own_fork(self, repository: Repository) -> Repository | None:
        """By its usual name. If that was taken it has another, and is looked for among the newest."""
        login = string(self.user, "login")
        with ignoring(404):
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
        fields = {"body": text.body}
        if text.title:
            fields["title"] = self._titled(text.title, draft=pull.draft)["title"]
        if base != pull.base:
            fields["base"] = base
        self.api.write("PATCH", f"{at_repo(path)}/pulls/{pull.number}", **fields)

    def add_to(self, path: str, pull: Pull, labels: Sequence[str], reviewers: Sequence[str]) -> None:
        if reviewers:
            people = [name for name in reviewers if "/" not in name]
            teams = [name.rpartition("/")[2] for name in reviewers if "/" in name]
            asking = f"{at_repo(path)}/pulls/{pull.number}/requested_reviewers"
            self.api.write("POST", asking, reviewers=people, team_reviewers=teams)
        if labels:
            given = self.api.write("POST", f"{at_repo(path)}/issues/{pull.number}/labels", labels=list(labels))
            has = {string(label, "name").lower() for label in mappings(given)}
            if lacking := [label for label in labels if label.lower() not in has]:
                lacks = f"The pull request lacks the label {', '.join(lacking)}, which its repository does not have."
                raise ForgeError(f"{lacks} Make it there, or leave it out.", 404)

    def close_pull(self, path: str, pull: Pull) -> None:
        self.api.write("PATCH", f"{at_repo(path)}/pulls/{pull.number}", state="closed")

    def ci(self, path: str, pull: Pull) -> Ci | None:
        states, whole = set[str](), False
        with ignoring(403):  # A fine-grained token may see a pull request and not its checks.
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
        with ignoring(403):  # A workflow's token belongs to no user, and writes as a bot.
            return string(comment, "user", "login") == string(self.user, "login")
        return string(comment, "user", "type") == "Bot"

    def _list(self, path: str, inner: str = "", **query: Any) -> Iterator[Json]:
        return self.api.pages(path, inner, **dict([self._page]), **query)

    def _of_user(self, owner: str) -> Iterable[Json]:
        """`/users/NAME/repos` has only public ones, even for that user."""
        with ignoring(403):
            if self.site.token and string(self.user, "login").lower() == owner.lower():
                return self._list("/user/repos", affiliation="owner")
        return self._list(f"/users/{quote(owner, safe='')}/repos")

    def _with_topic(self, topic: str) -> Iterable[Json]:
        words = f"topic:{topic} fork:true"
        total = number(self.api.get("/search/repositories", q=words, per_page=1), "total_count")
        if total > _MOST_SEARCH_RESULTS:
            raise ForgeError(
                f"GitHub lists only {_MOST_SEARCH_RESULTS:,} of the repositories with that topic. Name an owner too."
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
            topics=strings(found, "topics"),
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
