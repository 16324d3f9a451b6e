"""What is copied into a box, and what is withheld."""

import shutil
from pathlib import Path

import pytest

from loopbox.base.config_file import ConfigFile
from loopbox.base.deadline import Deadline
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source, list_source
from tests.support.cli import write_plan
from tests.support.repos import git, make_repo, write_files
from tests.support.runs import CHECK, DONE, FIX, broken_repo, receipt_of, results, sh
from tests.workspaces.trees import patch_of, plant

RELEASED = Path(__file__).parents[2] / "fixtures/format1"
SECRETS = ("prod.env", "id_rsa", ".netrc", ".aws/credentials", "infra/terraform.tfstate")


def listed(folder, **options):
    """The paths that are copied, and those that are withheld."""
    listing, origin = list_source(Source(str(folder), **options), Deadline())
    return {*listing.on_disk, *listing.committed}, set(origin.withheld)


@pytest.fixture(params=[make_repo, write_files], ids=["repository", "plain"])
def project(request, tmp_path):
    return request.param(tmp_path / "project", {"code.py": ""})


def test_untracked_credentials_are_withheld_and_named(project):
    write_files(project, dict.fromkeys([*SECRETS, "credentials.py"], "x"))
    assert listed(project) == ({"code.py", "credentials.py"}, {*SECRETS, ".aws/"} - {".aws/credentials"})


def test_tracked_credentials_are_source_and_ignored_ones_go_unmentioned(tmp_path):
    repo = make_repo(tmp_path / "repo", {"tests/server.key": "", ".aws/config": "", ".gitignore": ".env\n"})
    write_files(repo, {".env": "", ".aws/credentials": ""})
    assert listed(repo) == ({"tests/server.key", ".aws/config", ".gitignore"}, {".aws/credentials"})


@pytest.mark.parametrize(
    ("glob", "brought"),
    [
        ("prod.env", {"prod.env"}),
        ("*.env", {"prod.env"}),
        ("./.aws/credentials", {".aws/credentials"}),
        (".aws", {".aws/credentials"}),
        (".aws/*", {".aws/credentials"}),
        ("*.tfstate", {"infra/terraform.tfstate"}),
        ("*", set()),
        ("infra", set()),
        ("infra/**", set()),
    ],
)
def test_include_brings_a_credential_only_if_it_means_one(tmp_path, glob, brought):
    copied, withheld = listed(write_files(tmp_path, dict.fromkeys(SECRETS, "x")), include=(glob,))
    assert (copied, len(withheld)) == (brought, len(SECRETS) - len(brought))


@pytest.mark.parametrize("configured", [False, True])
def test_what_the_user_ignores_everywhere_is_withheld(project, home, monkeypatch, configured):
    rules = "*.private\n.idea/\ncode.txt\n"
    settings = {"mine": rules, ".gitconfig": "[core]\nexcludesFile = ~/mine\n"}
    write_files(home, settings if configured else {"config/git/ignore": rules})
    monkeypatch.setenv("HOME", str(home))
    write_files(project, {"notes.private": "", ".idea/a": "", "code.txt": "", ".gitignore": "!code.txt\n"})
    assert listed(project) == ({"code.py", "code.txt", ".gitignore"}, {"notes.private", ".idea/"})
    assert listed(project, include=("*.private",))[1] == {".idea/"}


@pytest.mark.parametrize("ref", [None, "main"])
def test_a_config_file_with_a_key_is_withheld_even_if_tracked(tmp_path, ref):
    repo = make_repo(tmp_path / "repo", {"code.py": "", "real.toml": "key"})
    (tmp_path / "link.toml").symlink_to(repo / "real.toml")
    options = {"ref": ref, "config_files": (ConfigFile(tmp_path / "link.toml", "yes"),)}
    assert listed(repo, **options) == listed(repo, **options, include=("*.toml",)) == ({"code.py"}, {"real.toml"})
    assert listed(repo, **options, include=("real.toml",)) == ({"code.py", "real.toml"}, set())


def test_no_patch_writes_over_what_is_withheld(project, record, checkout):
    baseline = record(write_files(project, dict.fromkeys(SECRETS, "mine")))
    patch = patch_of(baseline, plant(checkout(baseline), dict.fromkeys([*SECRETS, "new.env"], b"theirs")))
    assert patch.paths == ("new.env",)


@pytest.mark.parametrize("include", [(), ("*",), ("out/a", "out/a/runs", "kept/trace.jsonl")])
def test_run_and_batch_folders_are_never_copied(project, include):
    shutil.copytree(RELEASED / "batch", project / "out/a")
    shutil.copytree(RELEASED / "run", project / "kept")
    assert listed(project, include=include) == ({"code.py"}, {"out/a/", "kept/"})


@pytest.mark.parametrize("ref", [None, "main"])
@pytest.mark.parametrize("out", [".", "docs"])
def test_committed_runs_stay_out_and_the_rest_of_their_folder_is_source(tmp_path, out, ref):
    shutil.copytree(RELEASED / "batch", tmp_path / "repo" / out)
    write_files(shutil.copytree(RELEASED / "run", tmp_path / "repo/run"), {"hidden/0-0": ""})
    assert listed(make_repo(tmp_path / "repo", {"docs/index.md": ""}), ref=ref)[0] == {"docs/index.md"}


def test_folders_that_only_look_like_loopboxs_are_source(project):
    files = {"a/batch.json": '{"jobs": []}', "a/runs/1": "", "b/trace.jsonl": '{"type": "span"}', "b/receipt.json": ""}
    assert listed(write_files(project, files)) == ({"code.py", *files}, set())


def test_a_sparse_checkout_has_its_tracked_text_and_rules(tmp_path, record, checkout):
    repo = make_repo(tmp_path / "repo", {"in/a": "a", "out/b": "b", "out/c": "c", "out/.gitignore": "*.o\n"})
    git(repo, "sparse-checkout", "set", "in")
    baseline = record(write_files(repo, {"out/c": "mine"}))
    assert [baseline.read(path) for path in ("in/a", "out/b", "out/c")] == [b"a", b"b", b"mine"]
    patch = patch_of(baseline, plant(checkout(baseline), {"out/b": b"b+", "out/b.o": b""}))
    assert (patch.paths, b"\n-b\n" in patch.data) == (("out/b",), True)


def test_what_a_sparse_partial_clone_never_fetched_is_in_no_patch(tmp_path, fresh, checkout):
    repo = make_repo(tmp_path / "repo", {"top": "a", "out/b": "b"})
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--sparse", "--filter=blob:none", repo.as_uri(), "partial")
    baseline, origin = Baseline.record(Source(str(tmp_path / "partial")), fresh(), Deadline())
    assert (baseline.paths(), origin.withheld) == (("top",), ("out/",))
    assert patch_of(baseline, plant(checkout(baseline), {"out/b": b"new"})).paths == ()


@pytest.mark.parametrize("name", ["prod.env", "[id]/prod.env", "#a b.env", "d/id_rsa"])
def test_include_takes_a_paths_own_name(project, tmp_path, monkeypatch, name):
    write_files(project, {name: "key", "other.env": "key"})
    (tmp_path / "link").symlink_to(project)
    monkeypatch.setenv("HOME", str(tmp_path))
    for lead in ("", "./", f"{project}/", f"{tmp_path}/link/", "~/project/", "../project/"):
        assert listed(project, include=(lead + name,)) == ({"code.py", name}, {"other.env"}), lead


def test_a_config_file_stays_out_if_it_is_untracked_or_holds_a_key(tmp_path):
    kinds = ("no", "maybe", "yes")
    repo = make_repo(tmp_path / "repo", {f"tracked-{kind}": "x" for kind in kinds})
    write_files(repo, {f"loose-{kind}": "x" for kind in kinds})
    files = tuple(ConfigFile(repo / f"{how}-{kind}", kind) for how in ("tracked", "loose") for kind in kinds)
    copied, withheld = listed(repo, config_files=files)
    assert (copied, withheld) == ({"tracked-no", "tracked-maybe"}, {"tracked-yes", "loose-maybe", "loose-yes"})
    assert listed(repo, config_files=files, include=("loose-no", "loose-yes"))[0] == {*copied, "loose-no", "loose-yes"}


def test_a_credential_that_git_knows_only_by_name_is_withheld(tmp_path):
    repo = make_repo(tmp_path / "repo", {"empty.env": "", "filled.env": "", ".gitignore": "built\n"})
    write_files(repo, dict.fromkeys(["id_rsa", ".aws/config", "filled.env", "new.py", "built"], "text"))
    git(repo, "add", "-N", "-f", ".")
    assert listed(repo) == ({".gitignore", "empty.env", "new.py", "built"}, {"id_rsa", ".aws/", "filled.env"})
    assert "id_rsa" in listed(repo, include=("id_rsa",))[0]


def test_the_model_can_read_none_of_it(image, tmp_path):
    repo = broken_repo(tmp_path / "repo", **{"out/tracked.txt": "in the box\n"})
    git(repo, "sparse-checkout", "set", "none")
    git(repo, "config", "core.excludesFile", str(write_files(tmp_path, {"ignore": "notes.md\n"}) / "ignore"))
    config = {"own.toml": '[extra_headers]\nx-api-key = "hunter2"\n'}
    write_files(repo, {**dict.fromkeys([*SECRETS, "notes.md"], "hunter2"), **config})
    write_files(shutil.copytree(RELEASED / "batch", repo / "first"), {"patches/mended.diff": "hunter2"})
    plan = write_plan(tmp_path / "plan.json", sh("grep -rl hunter2 .; cat out/tracked.txt"), FIX, DONE)
    flags = ("--repo", repo, "--config", repo / "own.toml", "--check", CHECK, "--plan", plan)
    seen = results(receipt_of("run", "Fix.", *flags, status=0)["dir"])[0]
    assert "./" not in seen
    assert "in the box" in seen
