"""A mock of the parts of GitHub's REST API that concern pull requests, at the address of an Enterprise Server."""

import time
from typing import Literal

from tests.support.forge import USERS, Answer, MockForge, route

_REPO = r"/(repos/[^/]+/[^/]+|repositories/\d+)"
_MESSAGES = {401: "Bad credentials", 403: "Resource not accessible by integration", 404: "Not Found"}
_CONCLUSIONS = {"running": None, "passed": "success", "failed": "failure", "cancelled": "cancelled"}
_BOT = "github-actions[bot]"


class MockGitHub(MockForge):
    kind, api, head_ref = "github", "/api/v3", "refs/pull/{}/head"
    protected = "error: GH006: Protected branch update failed."
    as_app = False
    """The token is a workflow's, which is no user's."""
    reads_checks = True
    search_finds = 1000
    """A search that times out gives fewer than it counts."""

    @property
    def env(self):
        return {"GH_HOST": self.url, "GH_ENTERPRISE_TOKEN": self.token}

    def page_of(self, repo, pull):
        return f"{self.url}/{repo.path}/pull/{pull.number}"

    def refusal(self, status):
        return Answer(status, {"message": _MESSAGES[status], "status": str(status)})

    def invalid(self, field=None, message=None):
        error = {"code": "custom", "message": message} if message else {"code": "invalid", "field": field}
        return Answer(422, {"message": "Validation Failed", "errors": [error], "status": "422"})

    def rate_limit(self, seconds, *, retry_after=True):
        if retry_after:
            return Answer(403, {"message": "You have exceeded a secondary rate limit."}, {"Retry-After": seconds})
        headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + seconds}
        return Answer(403, {"message": "API rate limit exceeded for user ID 1."}, headers)

    @route("GET", "/meta")
    def meta(self, request):
        return {"verifiable_password_authentication": False}

    @route("GET", "/user")
    def user(self, request):
        return self.refusal(401) if not request.signed_in else self.refusal(403) if self.as_app else _user("me")

    @route("GET", "/user/repos")
    def own_repos(self, request, *, affiliation: str = "organization_member", page: int = 1, per_page: int = 30):
        if not request.signed_in:
            return self.refusal(401)
        found = [repo for repo in self.repos if repo.owner == "me" or (affiliation != "owner" and repo.may_push)]
        return self._repos(request, found, page, per_page)

    @route("GET", "/(orgs|users)/([^/]+)/repos")
    def repos_of(self, request, kind, owner, *, page: int = 1, per_page: int = 30):
        found = [repo for repo in self.visible(request) if repo.owner == owner]
        if (kind == "orgs" and owner in USERS) or not (found or owner in USERS):
            return self.refusal(404)
        return self._repos(request, [repo for repo in found if kind == "orgs" or not repo.private], page, per_page)

    @route("GET", "/search/repositories")
    def search(self, request, *, q: str, page: int = 1, per_page: int = 30):
        asked = dict(word.split(":") for word in q.split())
        if (page - 1) * min(per_page, self.page_cap) >= 1000:
            return Answer(422, {"message": "Only the first 1000 search results are available"})
        found = [repo for repo in self.visible(request) if asked["topic"].lower() in repo.topics]
        found = [repo for repo in found if asked.get("fork") == "true" or not repo.parent]
        answer = self._repos(request, found[: self.search_finds], page, per_page)
        body = {"total_count": len(found), "incomplete_results": self.search_finds < 1000, "items": answer.body}
        return Answer(200, body, answer.headers)

    @route("GET", _REPO)
    def get_repo(self, request, name):
        repo = self._find(request, name)
        parent = repo.parent and self._repo(request, repo.parent)
        return self._repo(request, repo) | ({"parent": parent, "source": parent} if parent else {})

    @route("GET", f"{_REPO}/forks")
    def forks(self, request, name, *, sort: Literal["newest", "oldest"] = "newest", page: int = 1, per_page: int = 30):
        repo = self._find(request, name)
        found = [one for one in self.visible(request) if one.parent is repo]
        return self._repos(request, found[:: -1 if sort == "newest" else 1], page, per_page)

    @route("POST", f"{_REPO}/forks")
    def make_fork(self, request, name):
        repo, own = self._find(request, name), [one for one in self.repos if one.owner == "me"]
        taken = any(one.name == repo.name for one in own)
        fork = next((one for one in own if one.parent is repo), None) or self.fork(repo, repo.name + "-1" * taken)
        return Answer(202, self._repo(request, fork))

    @route("GET", f"{_REPO}/pulls")
    def pulls(
        self,
        request,
        name,
        *,
        state: Literal["open", "closed", "all"] = "open",
        head: str = "",
        page: int = 1,
        per_page: int = 30,
    ):
        repo = self._find(request, name)
        found = [self._pull(request, repo, pull) for pull in reversed(repo.pulls)]
        # A head without its owner filters nothing.
        found = [
            one for one in found if state in ("all", one["state"]) and (":" not in head or head == one["head"]["label"])
        ]
        return self._page(request, found, page, per_page)

    @route("POST", f"{_REPO}/pulls")
    def open_pull(self, request, name, *, title: str, head: str, base: str, body: str = "", draft: bool = False):
        repo = self._find(request, name)
        owner, _, branch = head.rpartition(":")
        network = (one for one in self.repos if one is repo or one.parent is repo)
        source = next((one for one in network if one.owner == (owner or repo.owner)), None)
        self._check_words(title, body)
        if not source or branch not in self.branches(source):
            return self.invalid("head")
        if base not in self.branches(repo):
            return self.invalid("base")
        if any(
            (one.source.id, one.branch, one.base, one.state) == (source.id, branch, base, "open") for one in repo.pulls
        ):
            return self.invalid(message=f"A pull request already exists for {source.owner}:{branch}.")
        return Answer(201, self._pull(request, repo, self.open(repo, source, branch, base, title, body, draft)))

    @route("GET", rf"{_REPO}/pulls/(\d+)")
    def get_pull(self, request, name, number):
        repo, pull = self._find_pull(request, name, number)
        return self._pull(request, repo, pull) | {
            "mergeable": self.merges(repo, pull),
            "merged": pull.state == "merged",
        }

    @route("PATCH", rf"{_REPO}/pulls/(\d+)")
    def edit_pull(
        self,
        request,
        name,
        number,
        *,
        title: str = "",
        body: str = "",
        base: str = "",
        state: Literal["open", "closed", ""] = "",
    ):
        repo, pull = self._find_pull(request, name, number)
        self._check_words(title or pull.title, body)
        if base and (pull.state != "open" or base not in self.branches(repo)):
            return self.invalid("base")
        if state and pull.state == "merged":
            return self.invalid("state")
        pull.title, pull.body = title or pull.title, body or pull.body
        pull.base, pull.state = base or pull.base, state or pull.state
        return self._pull(request, repo, pull)

    @route("POST", rf"{_REPO}/pulls/(\d+)/requested_reviewers")
    def ask_review(self, request, name, number, *, reviewers: list[str] = (), team_reviewers: list[str] = ()):
        repo, pull = self._find_pull(request, name, number)
        if not repo.may_push:
            return self.refusal(404)
        if "me" in reviewers:
            return Answer(422, {"message": "Review cannot be requested from pull request author."})
        if set(reviewers) - set(USERS) or any("/" in team for team in team_reviewers):
            return Answer(422, {"message": "Reviews may only be requested from collaborators."})
        pull.reviewers = sorted({*pull.reviewers, *reviewers, *(f"{repo.owner}/{team}" for team in team_reviewers)})
        return Answer(201, self._pull(request, repo, pull))

    @route("POST", rf"{_REPO}/issues/(\d+)/labels")
    def add_labels(self, request, name, number, *, labels: list[str]):
        repo, pull = self._find_pull(request, name, number)
        if not repo.may_push:
            return Answer(403, {"message": "Must have admin rights to Repository."})
        if not labels:
            return self.invalid("labels")
        pull.labels = sorted({*pull.labels, *labels})
        return [{"name": label} for label in pull.labels]

    @route("GET", rf"{_REPO}/issues/(\d+)/comments")
    def comments(self, request, name, number, *, page: int = 1, per_page: int = 30):
        _, pull = self._find_pull(request, name, number)
        return self._page(request, list(map(_comment, pull.comments)), page, per_page)

    @route("POST", rf"{_REPO}/issues/(\d+)/comments")
    def add_comment(self, request, name, number, *, body: str):
        _, pull = self._find_pull(request, name, number)
        self._check_words(pull.title, body)
        return Answer(201, _comment(self.comment(pull, _BOT if self.as_app else "me", body)))

    @route("PATCH", rf"{_REPO}/issues/comments/(\d+)")
    def edit_comment(self, request, name, number, *, body: str):
        """Whoever may push may edit anybody's."""
        for pull in self._find(request, name).pulls:
            for comment in pull.comments:
                if comment.id == int(number):
                    self._check_words(pull.title, body)
                    comment.body = body
                    return _comment(comment)
        return self.refusal(404)

    @route("GET", rf"{_REPO}/commits/(\w+)/status")
    def status(self, request, name, commit, *, page: int = 1, per_page: int = 30):
        """Actions report as check runs, and without a status the state is `pending`."""
        self._find(request, name)
        return {"state": "pending", "sha": commit, "total_count": 0, "statuses": []}

    @route("GET", rf"{_REPO}/commits/(\w+)/check-runs")
    def check_runs(self, request, name, commit, *, page: int = 1, per_page: int = 30):
        if not self.reads_checks:
            return self.refusal(403)
        pulls = [pull for pull in self._find(request, name).pulls if pull.commit == commit and pull.ci]
        ends = [end for pull in pulls for end in ("success", "skipped", _CONCLUSIONS[pull.ci])]
        runs = [{"status": "completed" if end else "in_progress", "conclusion": end} for end in ends]
        items, _, headers = self.paged(request, runs, page, per_page)
        return Answer(200, {"total_count": len(runs), "check_runs": items}, headers)

    def _check_words(self, title, body):
        if not 0 < len(title) <= 256:
            raise self.invalid("title")
        if len(body) > 65_536:
            raise self.invalid(message="body is too long (maximum is 65536 characters)")

    def _find(self, request, name):
        for repo in self.visible(request):
            if name.lower() in (f"repos/{repo.path}".lower(), f"repositories/{repo.id}"):
                return repo
            if name == f"repos/{repo.former_path}":
                onward = f"{self.url}{request.path.replace(name, f'repositories/{repo.id}')}?{request.query}"
                raise Answer(301 if request.method == "GET" else 307, {"message": "Moved"}, {"Location": onward})
        raise self.refusal(404)

    def _find_pull(self, request, name, number):
        repo = self._find(request, name)
        if not 0 < int(number) <= len(repo.pulls):
            raise self.refusal(404)
        return repo, repo.pulls[int(number) - 1]

    def _page(self, request, items, page, per_page):
        items, _, headers = self.paged(request, items, page, per_page)
        return Answer(200, items, headers)

    def _repos(self, request, repos, page, per_page):
        return self._page(request, [self._repo(request, repo) for repo in repos], page, per_page)

    def _repo(self, request, repo):
        rights = {"admin": False, "push": repo.may_push and not self.as_app, "pull": not self.as_app}
        return {
            "id": repo.id,
            "name": repo.name,
            "full_name": repo.path,
            "owner": {"login": repo.owner},
            "private": repo.private,
            "fork": bool(repo.parent),
            "archived": repo.archived,
            "topics": repo.topics,
            "clone_url": self.clone_url(repo),
            "ssh_url": f"git@127.0.0.1:{repo.path}.git",
            "default_branch": "main",
        } | ({"permissions": rights} if request.signed_in else {})

    def _pull(self, request, repo, pull):
        source = self._repo(request, pull.source)
        return {
            "id": 9000 + pull.number,
            "number": pull.number,
            "html_url": self.page_of(repo, pull),
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2026-01-01T00:00:00Z" if pull.state == "merged" else None,
            "title": pull.title,
            "body": pull.body,
            "draft": pull.draft,
            "head": {
                "label": f"{pull.source.owner}:{pull.branch}",
                "ref": pull.branch,
                "sha": pull.commit,
                "repo": source,
            },
            "base": {"ref": pull.base, "repo": self._repo(request, repo)},
        }


def _user(login):
    return {"login": login, "id": USERS.get(login, 99), "type": "Bot" if login == _BOT else "User"}


def _comment(comment):
    return {"id": comment.id, "body": comment.body, "user": _user(comment.author)}
