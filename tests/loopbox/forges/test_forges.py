"""Each forge's client against its mock."""

import gzip
from contextlib import closing

import pytest

from loopbox.base.deadline import Deadline
from loopbox.forges import api, open_forge
from loopbox.forges.api import ForgeError
from loopbox.forges.base import Description
from loopbox.forges.github import GitHub
from loopbox.workspaces.source.sites import Site
from tests.support.forge import Answer

on_github = pytest.mark.parametrize("mock", ["github"], indirect=True)
on_gitlab = pytest.mark.parametrize("mock", ["gitlab"], indirect=True)
TEXT = Description("Mend it", "Why")


@pytest.fixture
def repo(mock, seed):
    return mock.add("team/app", seed)


def opened(forge, text=TEXT):
    repository = forge.repository("team/app")
    return forge.open_pull(repository, repository, "theirs", "main", text)


def refusal(work, *args):
    with pytest.raises(ForgeError) as caught:
        work(*args)
    return caught.value


def test_a_second_pull_request_is_refused_in_the_forges_words(mock, forge, repo):
    opened(forge)
    error = refusal(opened, forge)
    assert (error.status, len(repo.pulls)) == ({"github": 422, "gitlab": 409}[mock.kind], 1)
    assert "already exists" in str(error)
    assert "['" not in str(error)


def test_the_open_pull_request_of_the_branch_is_found_on_any_page(mock, forge, repo, seed):
    theirs = mock.add("ann/app", seed, parent=repo)
    for source, state in [(repo, "open"), (repo, "closed"), (repo, "merged"), (theirs, "open")]:
        mock.open(repo, source, "theirs", "main", "Mend it", "").state = state
    repository = forge.repository("team/app")
    assert forge.find_pull(repository, repository, "theirs").number == 1
    repo.pulls[0].state = "closed"
    assert forge.find_pull(repository, repository, "theirs").state == "merged"
    assert forge.find_pull(repository, repository, "other") is None


def test_whether_it_merges_is_unknown_at_first(forge, repo):
    assert opened(forge).conflicts is None
    assert [forge.pull("team/app", 1).conflicts for _ in range(2)] == [None, False]


def test_ci(forge, repo):
    pull = opened(forge)
    expected = {None: None, "running": "pending", "passed": "passing", "failed": "failing", "cancelled": "failing"}
    for there, shown in expected.items():
        repo.pulls[0].ci = there
        assert forge.ci("team/app", pull) == shown


@on_github
def test_ci_is_unknown_to_a_token_that_may_not_read_checks(mock, forge, repo):
    pull, mock.reads_checks = opened(forge), False
    assert forge.ci("team/app", pull) is None
    mock.answer_once("GET", "/check-runs", mock.rate_limit(86_400))
    assert refusal(forge.ci, "team/app", pull).status == 429


@pytest.mark.parametrize("title", ["Mend it", "Draft: Mend it"])
def test_a_draft_stays_one(forge, repo, title):
    pull = opened(forge, Description(title, "Why", draft=True))
    forge.rewrite("team/app", pull, "main", Description(title, "Newer"))
    [there] = repo.pulls
    assert (there.draft, there.body, there.title.removeprefix("Draft: ")) == (True, "Newer", "Mend it")


def test_labels_and_reviewers_join_those_that_it_has(forge, repo):
    pull = opened(forge)
    [there] = repo.pulls
    there.labels, there.reviewers = ["old"], ["bob"]
    forge.add_to("team/app", pull, ["a b", "c"], ["ann"])
    assert (there.labels, there.reviewers) == (["a b", "c", "old"], ["ann", "bob"])


def test_labels_and_reviewers_that_are_not_taken_are_an_error(forge, repo):
    pull = opened(forge)
    refusal(forge.add_to, "team/app", pull, [], ["nobody"])
    repo.may_push = False
    refusal(forge.add_to, "team/app", pull, ["a"], [])
    refusal(forge.add_to, "team/app", pull, [], ["ann"])


@on_github
def test_a_team_is_asked_by_its_slug(forge, repo):
    forge.add_to("team/app", opened(forge), [], ["team/core"])
    assert repo.pulls[0].reviewers == ["team/core"]


@on_gitlab
def test_quoted_text_runs_no_quick_action(mock, forge, repo):
    body = "mark\n````text\n```\n/merge\n\r/CLOSE now\n/usr/bin/env\n````"
    pull = opened(forge, Description("Mend it", body))
    forge.rewrite("team/app", pull, "main", Description("Mend it", body))
    for text in (body, f"{body}\nmore", f"{body}\nmore"):
        forge.keep_comment("team/app", pull, "mark", text)
    [there] = repo.pulls
    assert (there.state, there.body.split(), len(mock.writes())) == ("open", body.split(), 4)
    assert "\n/usr/bin/env\n" in there.body


def test_one_comment_is_kept_among_other_peoples(mock, forge, repo):
    pull = opened(forge)
    [there] = repo.pulls
    others = [("ann", "mark by ann"), ("me", "about mark"), ("bob", "Fine")]
    for text in ("mark 1", "mark 2\n", "mark 2\n"):
        for author, body in others:
            mock.comment(there, author, body)
        forge.keep_comment("team/app", pull, "mark", text)
    assert [(one.author, one.body.strip()) for one in there.comments] == [*others, ("me", "mark 2"), *others * 2]
    assert len(mock.writes()) == 3


@on_github
def test_a_workflows_token_may_push_and_finds_its_comment(mock, forge, repo):
    pull, mock.as_app = opened(forge), True
    mock.comment(repo.pulls[0], "ann", "mark by ann")
    for text in ("mark 1", "mark 2"):
        forge.keep_comment("team/app", pull, "mark", text)
    assert [one.body for one in repo.pulls[0].comments] == ["mark by ann", "mark 2"]
    assert forge.repository("team/app").may_push


@on_gitlab
def test_rights_through_an_invited_group_need_no_fork(mock, forge):
    mock.invited = True
    mock.add("team/app"), mock.add("team/closed", may_push=False)
    assert [forge.repository(path).may_push for path in ("team/app", "team/closed")] == [True, False]


def test_a_fork_whose_name_is_taken_is_made_once_and_found_again(mock, forge, repo):
    mock.add("me/app"), mock.add("ann/app", parent=repo)
    repository = forge.repository("team/app")
    assert forge.own_fork(repository) is None
    fork = forge.make_fork(repository)
    assert forge.own_fork(repository).id == forge.make_fork(repository).id == fork.id
    assert [one.path for one in mock.repos if one.parent is repo] == ["ann/app", fork.path]


def test_a_renamed_repository_is_followed(forge, repo):
    opened(forge)
    repo.former_path, repo.path = repo.path, "team/renamed"
    pull = forge.pull("team/app", 1)
    assert forge.repository("team/app").path == "team/renamed"
    forge.keep_comment("team/app", pull, "mark", "mark 1")
    forge.close_pull("team/app", pull)
    assert (repo.pulls[0].state, len(repo.pulls[0].comments)) == ("closed", 1)


def test_a_read_is_repeated_after_a_fault_but_a_post_is_not(mock, forge, repo):
    mock.answer_once("GET", "app$", Answer(502, b"<html>Bad gateway</html>"))
    mock.answer_once("GET", "app$", None)
    mock.answer_once("POST", "", None)
    assert (refusal(opened, forge).status, len(repo.pulls)) == (None, 1)
    mock.answer_once("POST", "", Answer(502))
    assert (refusal(opened, forge).status, len(mock.writes())) == (502, 2)


@pytest.mark.parametrize("retry_after", [True, False])
def test_a_write_waits_as_long_as_the_rate_limit_says(mock, forge, repo, unhurried, retry_after):
    mock.answer_once("POST", "", mock.rate_limit(1000, retry_after=retry_after))
    opened(forge)
    assert (unhurried.waits, len(repo.pulls)) == ([pytest.approx(1000, abs=100)], 1)


@on_github
def test_a_refusal_as_too_quick_is_a_rate_limit(mock, forge, repo, unhurried):
    mock.answer_once("POST", "", mock.invalid(message="was submitted too quickly"))
    opened(forge)
    assert (len(unhurried.waits), len(repo.pulls)) == (1, 1)


def test_a_rate_limit_that_does_not_end_is_given_up_on(mock, forge):
    mock.limited_until = 1e10
    assert (refusal(forge.repository, "team/app").status, mock.limited) == (429, 1)
    for _ in range(10):
        mock.answer_once("GET", "", mock.rate_limit(5))
    assert (refusal(forge.repository, "team/app").status, len(mock.requests)) == (429, 7)


@on_github
def test_writes_are_paced_and_reads_are_not(mock, repo, unhurried, monkeypatch, tmp_path):
    monkeypatch.setenv("LOOPBOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(GitHub, "pace", ((1, 1000),))
    with closing(open_forge(Site("github", mock.url, mock.token), unhurried, print)) as forge:
        pull = opened(forge)
        forge.pull("team/app", 1)
        assert unhurried.waits == []
        forge.close_pull("team/app", pull)
    assert unhurried.waits == [pytest.approx(1000, abs=100)]


def test_neither_a_redirect_nor_a_link_takes_the_token_elsewhere(mock, forge, tmp_path):
    mock.add("team/app")
    with type(mock)(tmp_path / "other") as other:
        there = f"{other.url}{mock.api}/user"
        mock.answer_once("GET", "", Answer(307, b"", {"Location": there}))
        assert refusal(forge.repository, "team/app").status == 307
        mock.answer_once("GET", "", Answer(200, [{"id": 1}], {"Link": f'<{there}>; rel="next"'}))
        assert [one.id for one in forge.repositories("team", "")] == [1]
    assert (other.requests, len(mock.requests)) == ([], 3)


def test_an_error_is_one_line_without_the_token(mock, forge):
    mock.answer_once("GET", "", Answer(401, {"message": f"Bad\n\x1b[2Jtoken {mock.token}"}))
    said = str(refusal(forge.repository, "team/app"))
    assert ("Bad" in said, said.isprintable(), mock.token in said) == (True, True, False)


def test_a_forge_of_no_known_kind_is_asked_what_it_is(mock):
    with closing(open_forge(Site(None, mock.url), Deadline(), print)) as forge:
        assert forge.site.kind == mock.kind


def test_an_answer_is_limited_by_its_unpacked_size(mock, forge, monkeypatch):
    monkeypatch.setattr(api, "LARGEST_ANSWER", 1000)
    for size in (1000, 1001):
        mock.answer_once("GET", "", Answer(200, gzip.compress(b'{"id": 7}'.ljust(size)), {"Content-Encoding": "gzip"}))
    assert forge.user == {"id": 7}
    assert (refusal(forge.repository, "team/app").status, len(mock.requests)) == (200, 2)


def test_an_answer_is_limited_in_time(mock, forge, monkeypatch):
    monkeypatch.setattr(api, "ANSWER_SECONDS", 0.01)
    with mock.stalled():
        assert refusal(forge.repository, "team/app").status is None


def test_a_list_is_limited_in_pages_and_refused_at_once_if_it_says_how_many(mock, forge, monkeypatch):
    monkeypatch.setattr(api, "MOST_PAGES", 2)
    for number in range(4):
        mock.add(f"team/r{number}")
    assert len(forge.repositories("team", "")) == 4
    mock.add("team/more")
    refusal(forge.repositories, "team", "")
    assert len(mock.requests) == 3
    for _ in range(3):
        mock.answer_once("GET", "", Answer(200, [{"id": 1}], {"Link": '<?page=2>; rel="next"'}))
    refusal(forge.repositories, "team", "")
    assert len(mock.requests) == 5


@pytest.mark.parametrize("body", [b"", {}, [1], "text", {"topics": [1]}])
def test_an_answer_of_the_wrong_shape_is_no_closed_pull_request_and_no_address(mock, forge, body):
    for _ in range(4):
        mock.answer_once("GET", "", Answer(200, body))
    refusal(forge.pull, "team/app", 1)
    assert "id" not in forge.user
    repository = forge.repository("team/app")
    assert not repository.topics
    refusal(lambda: repository.address(ssh=False))


def test_half_of_a_character_in_an_answer_is_replaced(mock, forge):
    mock.answer_once("GET", "", Answer(200, b'{"login": "a\\ud800"}'))
    assert forge.user == {"login": "a\ufffd"}
