import os
import re
from contextlib import closing

import pytest

from loopbox.base.deadline import Deadline
from loopbox.forges import open_forge
from loopbox.forges.github import GitHub
from loopbox.forges.gitlab import GitLab
from loopbox.workspaces.source import sites
from tests.support.forge_github import MockGitHub
from tests.support.forge_gitlab import MockGitLab
from tests.support.repos import git, make_repo


@pytest.fixture(autouse=True)
def nobodys_login(monkeypatch):
    """No token, host or credential helper of whoever runs the tests."""
    for name in list(os.environ):
        if re.match("GH_|GITHUB_|GITLAB_|GL_|GITEA_|FORGEJO_|CI_SERVER_", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sites._from_programs.cache_clear()
    yield
    sites._from_programs.cache_clear()


@pytest.fixture(params=["github", "gitlab"])
def mock(request, tmp_path, monkeypatch):
    """With the variables that name it. Its pages are short, and writes to it are not paced."""
    with {"github": MockGitHub, "gitlab": MockGitLab}[request.param](tmp_path / "forge") as mock:
        mock.page_cap = 2
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        for kind in (GitHub, GitLab):
            monkeypatch.setattr(kind, "pace", ())
        yield mock
    assert mock.malformed == []


class Unhurried(Deadline):
    """Notes each wait, and skips it."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def sleep(self, seconds):
        self.waits += [seconds] * (seconds > 0)


@pytest.fixture
def unhurried():
    return Unhurried()


@pytest.fixture
def forge(mock, unhurried):
    with closing(open_forge(sites.site_of(mock.url), unhurried, print)) as forge:
        yield forge


@pytest.fixture(scope="session")
def seed(tmp_path_factory):
    """`state` is broken on main, and fixed on the branch `theirs`."""
    repo = make_repo(tmp_path_factory.mktemp("seed"), {"state": "broken\n"})
    git(repo, "switch", "-qc", "theirs")
    (repo / "state").write_text("fixed\n")
    git(repo, "commit", "-qam", "Fix")
    git(repo, "switch", "-q", "main")
    return repo
