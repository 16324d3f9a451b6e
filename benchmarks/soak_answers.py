"""Fuzzing the readers of what other programs say: test runners, agents behind the gateway, their models, and forges."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import Mock

import h11
import httpx2

from loopbox.agent.gateway.http import Refusal
from loopbox.agent.gateway.masking import Secrets
from loopbox.agent.gateway.pages import page_of
from loopbox.agent.gateway.replies import ReplyTap
from loopbox.agent.gateway.requests import Sanitizer, encoded
from loopbox.agent.messages import Call, Page, Prompt, Reply, ToolResult, ToolSpec
from loopbox.agent.models.wires import load_wire
from loopbox.agent.models.wires.base import RequestOptions
from loopbox.base.deadline import Deadline
from loopbox.checks.counting import count_tests
from loopbox.checks.runners import all_runners
from loopbox.checks.runners.base import BadReport
from loopbox.checks.spec import Check
from loopbox.forges.api import Api, ForgeError
from loopbox.forges.base import Description, Forge
from loopbox.forges.gitea import Gitea
from loopbox.forges.github import GitHub
from loopbox.forges.gitlab import GitLab
from loopbox.workspaces.source.sites import Site
from tests.loopbox.checks.test_reading_runners import CARGO, GO
from tests.support import server_anthropic, server_chat, server_responses
from tests.support.server_script import Turn

from .soak_mutate import Case, altered, damaged, shuffled

_RECORDS = [
    ["begin", False],
    ["open", "mocha"],
    ["loading", "a.py"],
    ["plan", ["a.py::one", "a.py::two[1]"]],
    ["start", "a.py::one"],
    ["subtest", "a.py::one", "a.py::one[x]", "failed"],
    ["called", "a.py::one", "app.py", 3, "add"],
    ["raised", "a.py::one", "AssertionError", [["a.py", 3, "one"]], {"a": "1"}],
    ["result", "a.py::one", "failed"],
    ["hung", "a.py::two[1]", ["a.py:9"]],
    ["lacks", "a.py::two[1]", "six"],
    ["judges", ["a.py"]],
    ["began"],
    ["ran", "app.py", "3"],
    ["built", "app", "/lib/app.so", True, False],
    ["close", "mocha"],
    {"type": "suite", "event": "started", "test_count": 2},
    {"type": "test", "event": "failed", "name": "app::app$adds#2"},
]
_VITEST = {"name": "/w/a.ts", "status": "failed"}
_VITEST |= {"assertionResults": [{"ancestorTitles": ["a"], "title": "b", "status": "failed"}]}
_JUNIT = """<?xml version="1.0" encoding="UTF-8"?><testsuites><testsuite name="a">
<testcase classname="A" name="b(1) 3 ms"><failure message="no &amp; no"><![CDATA[x]]></failure></testcase>
<testcase name="c"><skipped/></testcase></testsuite></testsuites>"""


def reports(folder: Path) -> Case:
    """Code in the box can write any report, so every runner gets every kind."""
    check = Check(id="c", cmd="true")

    def case(chance: Random) -> None:
        lists = [altered(_RECORDS, chance), [altered({"testResults": [_VITEST]}, chance)]]
        written = ["\n".join(map(json.dumps, records)).encode() for records in lists]
        written += [damaged(text.encode(), chance) for text in (CARGO, GO, _JUNIT)]
        with suppress(BadReport):
            read = {runner.name: runner.read(check, chance.sample(written, 2)) for runner in all_runners()}
            if tests := count_tests(read, str):
                tests.model_dump_json()

    return case


def requests(folder: Path) -> Case:
    call = Call("call_1", "edit", {"path": "a", "old": "hunter2"})
    messages = (Prompt("Fix it"), Reply("Look", (call,)), ToolResult("call_1", "hunter2"))
    page = Page("Be brief", (ToolSpec("edit", "Edit", {"type": "object", "properties": {"path": {}}}),), messages)
    bodies = {wire: dict(load_wire(wire).request(page, RequestOptions("m", 99, "low"))) for wire in _SERVERS}
    sanitize = Sanitizer((), Secrets(["hunter2"]), Mock())
    head = h11.Request(method="POST", target="/", headers=[("host", "gateway")])

    def case(chance: Random) -> None:
        wire = chance.choice(list(bodies))
        data = json.dumps(altered(bodies[wire], chance)).encode()
        with suppress(Refusal):
            body = sanitize(wire, head, damaged(data, chance) if chance.random() < 0.2 else data).body
            encoded(body)
            page_of(wire, body)

    return case


_SERVERS: dict[Any, Any] = {"chat": server_chat, "anthropic": server_anthropic, "responses": server_responses}


def replies(folder: Path) -> Case:
    turn = Turn("Look", (("edit", '{"path": "a"}', "call_1"),), "Hmm")
    usage = {"input": 9, "cached": 2, "written": 1, "output": 3}
    body = {"model": "m", "messages": [{"role": "user", "content": "Go"}], "stream_options": {"include_usage": True}}
    streams = {wire: list(server.events(turn, usage, body)) for wire, server in _SERVERS.items()}

    def case(chance: Random) -> None:
        wire = chance.choice(list(streams))
        events = chance.choice([altered, altered, shuffled])(streams[wire], chance)
        data = "".join(f"data: {one if one == '[DONE]' else json.dumps(one)}\n\n" for one in events).encode()
        tap = ReplyTap(wire, ["sk-key"])
        tap.feed(damaged(data, chance) if chance.random() < 0.2 else data)
        tap.feed(b"")
        tap.reply(9, None)

    return case


_USER = {"id": 7, "login": "me", "username": "me"}
_FOUND = _USER | {
    **dict.fromkeys(("full_name", "path_with_namespace"), "me/app"),
    **dict.fromkeys(("clone_url", "http_url_to_repo", "html_url", "web_url"), "https://forge.invalid/me/app"),
    **dict.fromkeys(("number", "iid", "total_count"), 1),
    **dict.fromkeys(("body", "description", "title", "name", "sha", "target_branch"), "mark"),
    **dict.fromkeys(("user", "author", "parent"), _USER),
    **dict.fromkeys(("labels", "topics"), ("mark",)),
    "state": "open",
    "source_project_id": 7,
    "head": {"sha": "abc", "label": "fix", "repo_id": 7, "repo": _USER},
    "head_pipeline": {"status": "success"},
    "permissions": {"push": True, "project_access": {"access_level": 30}},
    "reviewers": [_USER],
}
"""One answer with the fields of a user, a repository, a pull request and a comment, on any forge."""


def forges(folder: Path) -> Case:
    """Nothing is sent: the answers are put in where a request would go out."""
    found, text = json.loads(json.dumps(_FOUND)), Description("Fix", "mark")
    site = Site(None, "https://forge.invalid", "token")
    api = Api(site, site.root, (), Deadline(), print)

    def publish(kind: type[Forge], answer: Callable[[], Any]) -> None:
        def send(request: httpx2.Request) -> httpx2.Response:
            is_list = "page" in request.url.params or request.url.path.endswith(("/users", "/labels"))
            return httpx2.Response(200, text=json.dumps([answer(), answer()] if is_list else answer()), request=request)

        api._send, forge = send, kind(api)
        repository = forge.repository("me/app")
        forge.repositories("me", "")
        head = forge.own_fork(repository) or forge.make_fork(repository)
        pull = forge.find_pull(repository, head, "fix") or forge.open_pull(repository, head, "fix", "main", text)
        forge.ci("me/app", pull)
        forge.rewrite("me/app", pull, "main", text)
        forge.keep_comment("me/app", pull, "mark", "mark, anew")
        head.address(ssh=False)
        forge.add_to("me/app", pull, ["mark"], ["me"])

    kinds = (GitHub, GitLab, Gitea)
    for kind in kinds:
        publish(kind, lambda: found)

    def case(chance: Random) -> None:
        with suppress(ForgeError):
            publish(chance.choice(kinds), lambda: altered({"": found}, chance).get(""))

    return case
