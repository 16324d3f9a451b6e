import os

import pytest

from loopbox.base.deadline import Deadline
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from loopbox.workspaces.source.tags import version_tag
from tests.support.repos import git, make_repo, write_files


def tag_of(location, tmp_path, ref=None):
    source = Source(str(location), ref)
    baseline, origin = Baseline.record(source, tmp_path / os.urandom(4).hex(), Deadline())
    return version_tag(source, origin, baseline.read, Deadline())


@pytest.mark.parametrize("form", ["{}", "file://{}"], ids=["folder", "URL"])
def test_the_nearest_version_before_the_commit_and_never_a_later_one(tmp_path, form):
    repo = make_repo(tmp_path / "repo", {"a": ""})
    assert tag_of(form.format(repo), tmp_path) is None
    for name in ("v2.3.0", "nightly", "v2.4.0rc1"):
        git(repo, "commit", "-q", "--allow-empty", "-m", name)
        git(repo, "tag", "-am", name, name)
    found = [tag_of(form.format(repo), tmp_path, ref) for ref in ("v2.3.0", "nightly", None)]
    assert found == ["v2.3.0", "v2.3.0", "v2.4.0rc1"]


def test_a_source_distribution_says_its_version(tmp_path):
    assert (
        tag_of(write_files(tmp_path / "a", {"PKG-INFO": "Name: a\r\nVersion: 1.2.post1\r\n"}), tmp_path) == "v1.2.post1"
    )


@pytest.mark.parametrize(("tag", "listed"), [("v1.2", "v1.2\n"), ("../../../1.2", "")])
def test_a_workspace_gets_the_tag_if_it_is_one(tmp_path, tag, listed):
    Baseline.record(Source(str(make_repo(tmp_path / "repo", {"a": ""}))), tmp_path / "git", Deadline())
    Baseline(tmp_path / "git", tag=tag).checkout(tmp_path / "tree", deadline=Deadline())
    assert git(tmp_path / "tree", "tag", "--points-at", "HEAD") == listed
    assert not list(tmp_path.glob("**/1.2"))
