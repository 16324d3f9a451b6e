"""`loopbox repos`."""

import time

import pytest

from tests.loopbox.report.records import cli
from tests.support.forge import Answer


@pytest.fixture
def fleet(mock):
    first = mock.add("team/a", topics=("python",))
    mock.add("team/b"), mock.add("team/c"), mock.add("team/secret", private=True)
    mock.add("team/old", archived=True, topics=("python",))
    mock.add("team/fork", parent=first, topics=("python",))
    mock.add("me/own", private=True), mock.add("ann/hers", topics=("python",))


def listed(mock, page, *flags):
    done = cli("repos", f"{mock.url}/{page}", *flags)
    assert done.returncode == 0, done.stderr
    return " ".join(url.removeprefix(f"{mock.url}/").removesuffix(".git") for url in done.stdout.splitlines())


def test_every_page_of_an_owner_or_a_topic(mock, fleet):
    assert listed(mock, "team") == "team/a team/b team/c team/secret"
    assert listed(mock, "team", "--topic", "Python") == "team/a"
    assert listed(mock, "team", "--topic", "python", "--archived") == "team/a team/old"
    assert listed(mock, "", "--topic", "python", "--forks") == "ann/hers team/a team/fork"
    assert listed(mock, "me") == "me/own"
    assert listed(mock, "ann", "--ssh") == "git@127.0.0.1:ann/hers"


def test_an_address_from_the_browser(mock, fleet):
    pages = {"github": "orgs/team/repositories?type=all", "gitlab": "groups/team/-/shared"}
    assert listed(mock, pages[mock.kind], "--topic", "python") == "team/a"
    assert listed(mock, "ann?tab=repositories#top") == "ann/hers"


def test_without_a_token_only_public_ones_and_still_none_that_is_archived(mock, fleet, monkeypatch):
    for name in mock.env:
        monkeypatch.delenv(name)
    assert listed(mock, "team", "--forks") == "team/a team/b team/c team/fork"


@pytest.mark.parametrize("mock", ["gitlab"], indirect=True)
def test_subgroups(mock):
    mock.add("team/a"), mock.add("team/inner/b")
    assert (listed(mock, "team"), listed(mock, "team/inner")) == ("team/a team/inner/b", "team/inner/b")


@pytest.mark.parametrize("mock", ["github"], indirect=True)
def test_a_search_that_is_cut_short_is_no_list(mock, fleet):
    mock.search_finds = 2
    done = cli("repos", mock.url, "--topic", "python")
    assert (bool(done.returncode), done.stdout) == (True, "")
    mock.search_finds = 1000
    for number in range(1000):
        mock.add(f"many/r{number}", topics=("python",))
    done = cli("repos", mock.url, "--topic", "python")
    assert (bool(done.returncode), done.stdout) == (True, "")


@pytest.mark.slow
def test_no_request_comes_before_the_rate_limit_ends(mock, fleet):
    mock.limited_until = time.time() + 2
    assert (listed(mock, "ann"), mock.limited <= 1) == ("ann/hers", True)


def test_a_failure_is_one_line_and_lists_nothing(mock, fleet):
    def fails(url):
        done = cli("repos", url)
        assert (bool(done.returncode), len(done.stderr.splitlines()), done.stdout) == (True, 1, ""), done.stderr

    fails(f"{mock.url}/nobody")
    fails(mock.url)
    fails("http://127.0.0.1:port/team")
    mock.answer_once("GET", "", Answer(200, [{"id": 1, "clone_url": "/etc", "http_url_to_repo": "/etc"}]))
    fails(f"{mock.url}/team")
