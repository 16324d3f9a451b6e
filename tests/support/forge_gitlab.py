"""A mock of the parts of GitLab's REST API that concern merge requests."""

import re
import time
from typing import Literal
from urllib.parse import unquote

from tests.support.forge import USERS, Answer, MockForge, route

_PROJECT = "/projects/([^/]+)"
_REQUEST = rf"{_PROJECT}/merge_requests/(\d+)"
_MESSAGES = {401: "401 Unauthorized", 403: "403 Forbidden", 404: "404 Not found", 405: "405 Method Not Allowed"}
_PIPELINES = {"running": "running", "passed": "success", "failed": "failed", "cancelled": "canceled"}
_MERGE_STATES = {None: "checking", True: "can_be_merged", False: "cannot_be_merged"}
_DRAFT = re.compile(r"(?i)draft:|\[draft\]|\(draft\)")


class MockGitLab(MockForge):
    kind, api, head_ref = "gitlab", "/api/v4", "refs/merge-requests/{}/head"
    protected = "GitLab: You are not allowed to push code to protected branches on this project."
    invited = False
    """The user's rights come from a group that was invited, which `permissions` does not show."""

    @property
    def env(self):
        return {"GITLAB_HOST": self.url, "GITLAB_TOKEN": self.token}

    def page_of(self, repo, pull):
        return f"{self.url}/{repo.path}/-/merge_requests/{pull.number}"

    def refusal(self, status):
        return Answer(status, {"message": _MESSAGES[status]})

    def invalid(self, field):
        return Answer(400, {"error": f"{field} is invalid"})

    def rate_limit(self, seconds, *, retry_after=True):
        headers = {"RateLimit-Remaining": 0, "RateLimit-Reset": int(time.time()) + seconds}
        return Answer(429, b"Retry later\n", headers | ({"Retry-After": seconds} if retry_after else {}))

    @route("GET", "/version")
    def version(self, request):
        return {"version": "18.0.0"} if request.signed_in else self.refusal(401)

    @route("GET", "/user")
    def user(self, request):
        return _user("me") if request.signed_in else self.refusal(401)

    @route("GET", "/users")
    def users(self, request, *, username: str):
        return [_user(name) for name in USERS if name == username.lower()]

    @route("GET", "(?:/(groups|users)/([^/]+))?/projects")
    def projects(
        self,
        request,
        kind,
        owner,
        *,
        topic: str = "",
        archived: bool | None = None,
        include_subgroups: bool = False,
        with_shared: bool = True,
        order_by: Literal["id", "name", "path", "created_at", "updated_at", "last_activity_at"] = "created_at",
        sort: Literal["asc", "desc"] = "desc",
        page: int = 1,
        per_page: int = 20,
    ):
        found, owner = self.visible(request), unquote(owner or "")
        if kind:
            found = [repo for repo in found if repo.path.startswith(f"{owner}/")]
            if (kind == "users") != (owner in USERS) or not (found or owner in USERS):
                return self.refusal(404)
            found = [repo for repo in found if include_subgroups or repo.owner == owner]
        found = [repo for repo in found if topic.lower() in ("", *repo.topics) and archived in (None, repo.archived)]
        shown = [self._project(request, repo) for repo in found[:: 1 if sort == "asc" else -1]]
        return self._page(request, shown, page, per_page)

    @route("GET", _PROJECT)
    def project(self, request, name):
        repo = self._find(request, name)
        access = {"access_level": 30 if repo.may_push else 20}
        rights = {"project_access": None, "group_access": None if self.invited else access}
        return self._project(request, repo) | ({"permissions": rights} if request.signed_in else {})

    @route("GET", rf"{_PROJECT}/members/all/(\d+)")
    def member(self, request, name, user):
        if self._find(request, name).may_push and int(user) == USERS["me"]:
            return _user("me") | {"access_level": 30}
        return self.refusal(404)

    @route("GET", f"{_PROJECT}/forks")
    def forks(self, request, name, *, owned: bool = False, page: int = 1, per_page: int = 20):
        repo = self._find(request, name)
        found = [one for one in self.visible(request) if one.parent is repo and (one.owner == "me" or not owned)]
        return self._page(request, [self._project(request, one) for one in found], page, per_page)

    @route("POST", f"{_PROJECT}/fork")
    def make_fork(self, request, project, *, name: str = "", path: str = ""):
        repo = self._find(request, project)
        if any(one.owner == "me" and one.name in (name or repo.name, path or repo.name) for one in self.repos):
            return Answer(409, {"message": {"name": ["has already been taken"], "path": ["has already been taken"]}})
        fork = self.fork(repo, path or repo.name)
        return Answer(201, self._project(request, fork) | {"import_status": "scheduled"})

    @route("GET", f"{_PROJECT}/merge_requests")
    def merge_requests(
        self,
        request,
        name,
        *,
        state: Literal["opened", "closed", "locked", "merged", "all"] = "all",
        source_branch: str = "",
        page: int = 1,
        per_page: int = 20,
    ):
        repo = self._find(request, name)
        found = [self._request(repo, pull) for pull in reversed(repo.pulls) if source_branch in ("", pull.branch)]
        return self._page(request, [one for one in found if state in ("all", one["state"])], page, per_page)

    @route("POST", f"{_PROJECT}/merge_requests")
    def open_request(
        self,
        request,
        name,
        *,
        source_branch: str,
        target_branch: str,
        title: str,
        description: str = "",
        target_project_id: int = 0,
    ):
        source = self._find(request, name)
        repo = self._find(request, str(target_project_id or source.id))
        if not source.may_push:
            return self.refusal(403)
        if source_branch not in self.branches(source) or target_branch not in self.branches(repo):
            return Answer(400, {"message": {"source_branch": ["does not exist"]}})
        for one in repo.pulls:
            if (one.source.id, one.branch, one.base, one.state) == (source.id, source_branch, target_branch, "open"):
                said = f"Another open merge request already exists for this source branch: !{one.number}"
                return Answer(409, {"message": [said]})
        pull = self.open(repo, source, source_branch, target_branch, _title(title), "", bool(_DRAFT.match(title)))
        pull.body = _obeyed(pull, description)
        return Answer(201, self._request(repo, pull))

    @route("GET", _REQUEST)
    def get_request(self, request, name, number):
        repo, pull = self._find_request(request, name, number)
        pipeline = pull.ci and {"sha": pull.commit, "status": _PIPELINES[pull.ci]}
        return self._request(repo, pull, self.merges(repo, pull)) | {"head_pipeline": pipeline}

    @route("PUT", _REQUEST)
    def edit_request(
        self,
        request,
        name,
        number,
        *,
        title: str = "",
        description: str = "",
        target_branch: str = "",
        state_event: Literal["close", "reopen", ""] = "",
        add_labels: str = "",
        reviewer_ids: list[int] | None = None,
    ):
        repo, pull = self._find_request(request, name, number)
        if not (title or description or target_branch or state_event or add_labels or reviewer_ids is not None):
            return Answer(400, {"error": "at least one parameter must be provided"})
        if title:
            pull.title, pull.draft = _title(title), bool(_DRAFT.match(title))
        if state_event and pull.state != "merged":
            pull.state = "closed" if state_event == "close" else "open"
        pull.base, pull.body = target_branch or pull.base, _obeyed(pull, description) or pull.body
        if repo.may_push:  # From anybody else, these are dropped without a word.
            pull.labels = sorted({*pull.labels, *filter(None, map(str.strip, add_labels.split(",")))})
            if reviewer_ids is not None:
                pull.reviewers = [user for user in USERS if USERS[user] in reviewer_ids]
        return self._request(repo, pull)

    @route("GET", f"{_REQUEST}/notes")
    def notes(self, request, name, number, *, page: int = 1, per_page: int = 20):
        _, pull = self._find_request(request, name, number)
        return self._page(request, list(map(_note, reversed(pull.comments))), page, per_page)

    @route("POST", f"{_REQUEST}/notes")
    def add_note(self, request, name, number, *, body: str):
        _, pull = self._find_request(request, name, number)
        return Answer(201, _note(self.comment(pull, "me", _obeyed(pull, body))))

    @route("PUT", rf"{_REQUEST}/notes/(\d+)")
    def edit_note(self, request, name, number, note, *, body: str):
        _, pull = self._find_request(request, name, number)
        if not (comment := next((one for one in pull.comments if one.id == int(note)), None)):
            return self.refusal(404)
        if comment.author != "me":
            return self.refusal(403)
        comment.body = _obeyed(pull, body)
        return _note(comment)

    def _find(self, request, name):
        for repo in self.visible(request):
            if unquote(name).lower() in (repo.path.lower(), str(repo.id)):
                return repo
            if unquote(name) == repo.former_path:
                onward = f"{self.url}{request.path.replace(name, str(repo.id))}?{request.query}"
                raise Answer(301, b"Moved", {"Location": onward}) if request.method == "GET" else self.refusal(405)
        raise Answer(404, {"message": "404 Project Not Found"})

    def _find_request(self, request, name, number):
        repo = self._find(request, name)
        if not 0 < int(number) <= len(repo.pulls):
            raise self.refusal(404)
        return repo, repo.pulls[int(number) - 1]

    def _page(self, request, items, page, per_page):
        items, following, headers = self.paged(request, items, page, per_page)
        return Answer(200, items, headers | {"X-Page": page, "X-Next-Page": following or ""})

    def _project(self, request, repo):
        """Without a token, only the simple fields."""
        simple = {
            "id": repo.id,
            "path": repo.name,
            "path_with_namespace": repo.path,
            "default_branch": "main",
            "topics": repo.topics,
            "http_url_to_repo": self.clone_url(repo),
            "ssh_url_to_repo": f"git@127.0.0.1:{repo.path}.git",
        }
        fork = {"forked_from_project": {"id": repo.parent.id}} if repo.parent else {}
        return simple | ({"archived": repo.archived, "empty_repo": False, **fork} if request.signed_in else {})

    def _request(self, repo, pull, merges=None):
        return {
            "id": 9000 + pull.number,
            "iid": pull.number,
            "project_id": repo.id,
            "source_project_id": pull.source.id,
            "target_project_id": repo.id,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "web_url": self.page_of(repo, pull),
            "state": "opened" if pull.state == "open" else pull.state,
            "title": pull.title,
            "description": pull.body,
            "draft": pull.draft,
            "sha": pull.commit,
            "merge_status": _MERGE_STATES[merges],
            "has_conflicts": merges is False,
            "labels": pull.labels,
            "reviewers": list(map(_user, pull.reviewers)),
        }


def _title(title):
    if not 0 < len(title) <= 255:
        raise Answer(400, {"message": {"title": ["is too long (maximum is 255 characters)"]}})
    return title


def _obeyed(pull, text):
    """Carry out the quick actions, and give the rest. As in older versions, three backticks end any fence."""
    if len(text) > 1_000_000:
        raise Answer(400, {"message": {"description": ["is too long"]}})
    kept, fenced = [], False
    for line in text.replace("\r", "").split("\n"):
        fenced = line != "```" if fenced else line.startswith("```")
        if not fenced and (action := re.fullmatch(r"/(merge|close)( .*)?", line.lower())):
            pull.state = {"merge": "merged", "close": "closed"}[action[1]]
        else:
            kept.append(line)
    return "\n".join(kept).rstrip()


def _user(name):
    return {"id": USERS[name], "username": name, "state": "active"}


def _note(comment):
    return {"id": comment.id, "body": comment.body, "author": _user(comment.author), "system": False}
