"""What the mocks of GitHub and GitLab share: HTTP on loopback, real git behind a login, and faults on demand.

A route's keyword-only parameters are the fields that it takes. A real forge ignores other fields. A mock refuses them,
and keeps each such request in `malformed`, where a client that swallows the error cannot hide it.
"""

import base64
import json
import os
import re
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from pydantic import ValidationError, validate_call

from tests.support.repos import git

USERS = {"me": 1, "ann": 2, "bob": 3}
"""The token is that of `me`. Any other owner is an organisation or a group."""


@dataclass
class Repo:
    id: int
    path: str
    may_push: bool = True
    private: bool = False
    archived: bool = False
    topics: tuple = ()
    parent: "Repo | None" = None
    former_path: str = ""
    unready: int = 0
    """How many more requests of git's find nothing, as in a new fork."""
    pulls: list = field(default_factory=list)

    @property
    def owner(self):
        return self.path.rpartition("/")[0]

    @property
    def name(self):
        return self.path.rpartition("/")[2]


@dataclass
class Comment:
    id: int
    author: str
    body: str


@dataclass
class Pull:
    number: int
    source: Repo
    branch: str
    base: str
    title: str
    body: str
    draft: bool = False
    state: str = "open"
    commit: str = ""
    examined: bool = False
    """Whether it merges is only worked out once somebody has asked."""
    ci: str | None = None
    """running, passed, failed or cancelled."""
    labels: list = field(default_factory=list)
    reviewers: list = field(default_factory=list)
    comments: list = field(default_factory=list)


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict
    body: bytes
    signed_in: bool = False


class Answer(Exception):
    """A route returns it or raises it."""

    def __init__(self, status, body=b"", headers=None):
        self.status, self.body, self.headers = status, body, headers or {}


def route(method, pattern):
    """The route gets the request and the pattern's groups. A query has only text, but JSON must have the right type."""

    def mark(function):
        checked = validate_call(function, config={"strict": method != "GET"})
        checked.route = method, pattern
        return checked

    return mark


class MockForge:
    """Use as a context manager. A subclass has the routes, and words the refusals."""

    page_cap = 100

    def __init__(self, folder):
        self.folder, self.token = Path(folder), f"token-{os.urandom(12).hex()}"
        self.repos, self.requests, self.malformed = [], [], []
        self.limited_until, self.limited = 0.0, 0
        self._faults, self._ids, self._lock = [], iter(range(100, 10**9)), threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def add(self, path, like=None, **facts):
        """Its git side is a copy of the repository `like`. Without that, it has none."""
        self.repos.append(repo := Repo(next(self._ids), path, **facts))
        if like:
            git(like, "clone", "-q", "--bare", "--template=", ".", str(self.git_dir(repo)))
        return repo

    def git_dir(self, repo):
        return self.folder / f"{repo.id}.git"

    def clone_url(self, repo):
        return f"{self.url}/{repo.path}.git"

    def branches(self, repo):
        rows = git(self.git_dir(repo), "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(map(str.split, rows.splitlines()))

    def protect(self, repo):
        """Every branch, against every push."""
        hook = self.git_dir(repo) / "hooks/pre-receive"
        hook.parent.mkdir()
        hook.write_text(f"#!/bin/sh\necho '{self.protected}' >&2\nexit 1\n")
        hook.chmod(0o755)

    def comment(self, pull, author, body):
        pull.comments.append(comment := Comment(next(self._ids), author, body))
        return comment

    def answer_once(self, method, pattern, answer):
        """To the next such request. With None, it is carried out and the connection is dropped."""
        self._faults.append((method, pattern, answer))

    def stalled(self):
        """Within this block, no request is answered."""
        return self._lock

    def writes(self):
        return [(one.method, one.path) for one in self.requests if one.method != "GET" and ".git/" not in one.path]

    def visible(self, request):
        return [repo for repo in self.repos if request.signed_in or not repo.private]

    def open(self, repo, source, branch, base, title, body, draft=False):
        repo.pulls.append(pull := Pull(len(repo.pulls) + 1, source, branch, base, title, body, draft))
        self._follow(repo, pull)
        return pull

    def fork(self, repo, name):
        return self.add(f"me/{name}", self.git_dir(repo), parent=repo, private=repo.private, unready=1)

    def merges(self, repo, pull):
        """None at the first look after a push."""
        if pull.state != "open" or not pull.examined:
            pull.examined = True
            return None
        command = ["git", "-C", self.git_dir(repo), "merge-tree", "--write-tree", pull.base, pull.commit]
        return subprocess.run(command, capture_output=True).returncode == 0

    def paged(self, request, items, page, per_page):
        """The items of a page, the number of the next if there is one, and the Link header."""
        size, query = min(per_page, self.page_cap), dict(parse_qsl(request.query))
        last = max(1, -(-len(items) // size))
        pages = {"prev": page - 1, "next": page + 1, "first": 1, "last": last}
        link = ", ".join(
            f'<{self.url}{request.path}?{urlencode({**query, "page": number})}>; rel="{name}"'
            for name, number in pages.items()
            if 1 <= number <= last
        )
        return items[(page - 1) * size : page * size], page + 1 if page < last else None, {"Link": link}

    def serve(self, request):
        with self._lock:
            self.requests.append(request)
            for fault in self._faults:
                if fault[0] == request.method and re.search(fault[1], request.path):
                    self._faults.remove(fault)
                    if not fault[2]:
                        self._answer(request)
                    return fault[2]
            return self._answer(request)

    def _answer(self, request):
        try:
            if found := re.fullmatch(r"/(.+)\.git(/info/refs|/git-upload-pack|/git-receive-pack)", request.path):
                return self._git(request, *found.groups())
            return self._api(request)
        except Answer as answer:
            return answer

    def _api(self, request):
        if not request.path.startswith(f"{self.api}/"):
            return Answer(404, b"<html>Not found</html>")
        if (left := self.limited_until - time.time()) > 0:
            self.limited += 1
            return self.rate_limit(int(left) + 1)
        login = request.headers.get("authorization")
        request.signed_in = login == f"Bearer {self.token}"
        if not request.signed_in and (login or request.method != "GET"):
            return self.refusal(401)
        for function in vars(type(self)).values():
            method, pattern = getattr(function, "route", (None, ""))
            if method == request.method and (found := re.fullmatch(self.api + pattern, request.path)):
                fields = dict(parse_qsl(request.query, keep_blank_values=True))
                if request.body and request.headers.get("content-type") == "application/json":
                    fields |= json.loads(request.body)
                try:
                    answer = function(self, request, *found.groups(), **fields)
                except ValidationError as error:
                    self.malformed.append((request, str(error)))
                    return self.invalid(str(error.errors()[0]["loc"][0]))
                return answer if isinstance(answer, Answer) else Answer(200, answer)
        self.malformed.append((request, "no such route"))
        return self.refusal(404)

    def _git(self, request, path, rest):
        login = request.headers.get("authorization", "").removeprefix("Basic ")
        request.signed_in = base64.b64decode(login).decode().partition(":")[2] == self.token
        repo = next((one for one in self.visible(request) if path in (one.path, one.former_path)), None)
        pushing = "git-receive-pack" in rest + request.query
        if not request.signed_in and (login or pushing or not repo):
            return Answer(401, b"Authentication failed.", {"WWW-Authenticate": 'Basic realm="forge"'})
        if not repo or repo.unready:
            if repo:
                repo.unready -= 1
            return Answer(404, b"Repository not found.", {"Content-Type": "text/plain"})
        if pushing and (repo.archived or not repo.may_push):
            return Answer(403, b"Permission denied.", {"Content-Type": "text/plain"})
        answer = self._backend(request, f"/{repo.id}.git{rest}")
        if rest == "/git-receive-pack":
            for target in self.repos:
                for pull in target.pulls:
                    if pull.source is repo and pull.state == "open":
                        self._follow(target, pull)
        return answer

    def _backend(self, request, path):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "REMOTE_USER": "me" * request.signed_in,
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": request.query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        said = subprocess.run(["git", "http-backend"], env=env, input=request.body, capture_output=True).stdout
        head, _, body = said.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Answer(int(headers.pop("Status", "200")[:3]), body, headers)

    def _follow(self, repo, pull):
        if not (commit := self.branches(pull.source).get(pull.branch)):
            pull.state = "closed"
        elif commit != pull.commit:
            pull.commit, pull.examined, pull.ci = commit, False, None
            refs = f"+refs/heads/{pull.branch}:{self.head_ref.format(pull.number)}"
            git(self.git_dir(repo), "fetch", "-q", "--no-auto-gc", str(self.git_dir(pull.source)), refs)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        if not (answer := self.server.forge.serve(Request(self.command, path, query, headers, body))):
            return
        raw = isinstance(answer.body, bytes)
        data = answer.body if raw else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        kind = "text/html" if raw else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **answer.headers}.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):  # The client has stopped waiting.
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *words):
        pass
