"""Other people's patches and branches, from the command line."""

import json

import pytest

from tests.support.cli import loopbox
from tests.support.repos import git, make_repo, write_files
from tests.support.runs import CHECK, broken_repo, events, receipt_of

pytestmark = pytest.mark.usefixtures("image")

FIX = "--- a/state.txt\n+++ b/state.txt\n@@ -1 +1 @@\n-broken\n+fixed\n"
NOTE = "--- /dev/null\n+++ b/note\n@@ -0,0 +1 @@\n+note\n"
MAIL = f"From {'1' * 40} Mon Sep 17 00:00:00 2001\nFrom: A <a@example.invalid>\nSubject: Fix\n"
GIT_FIX = "diff --git a/state.txt b/state.txt\n" + FIX


def commit_on(repo, branch, files):
    git(repo, "switch", "-qC", branch)
    git(write_files(repo, files), "add", *files)
    git(repo, "commit", "-qm", "Change")
    git(repo, "switch", "-q", "main")


def remarks(receipt):
    return " ".join(str(event) for event in events(receipt["dir"], "remark"))


def test_a_branch_is_merged_and_judged_without_the_checkouts_own_files(tmp_path):
    lines = [f"# {n}\n" for n in range(12)]
    repo = make_repo(tmp_path / "repo", {"main.sh": "".join(lines)})
    commit_on(repo, "fix", {"main.sh": "".join(lines).replace("# 5", ". ./helper.sh")})
    commit_on(repo, "main", {"main.sh": "".join(lines).replace("# 8", "# eight")})
    write_files(repo, {"helper.sh": "true\n"})
    receipt = receipt_of("verify", "--from", "fix", "--check", "sh main.sh", cwd=repo, status=1)
    assert (receipt["verdict"], receipt["files_changed"], receipt["uncommitted"]) == ("failed", ["main.sh"], [])


def test_what_was_judged_beside_the_patch_and_what_was_not(broken):
    write_files(broken, {"helper.py": ""})
    receipt = receipt_of(
        "verify", "--patch", "-", "--check", CHECK, cwd=broken, input=FIX + "Only in b: new.py\n", status=0
    )
    assert "new.py" in remarks(receipt)
    assert receipt["uncommitted"] == ["helper.py"]


@pytest.mark.slow
def test_the_details_are_what_the_checks_printed_and_address_no_model(broken):
    flags = ["--check", "echo Oops; false", "--protect", "note"]
    receipt = receipt_of("verify", "--patch", "-", *flags, cwd=broken, input=NOTE, status=1)
    assert receipt["answer"] == "Check `echo Oops; false` failed: exit code 1.\nOops"


@pytest.mark.slow
@pytest.mark.parametrize("given", [("--from", "other"), ("--patch", "-")])
def test_what_does_not_fit_is_refused_before_any_set_up(broken, given):
    commit_on(broken, "other", {"state.txt": "other\n"})
    commit_on(broken, "main", {"state.txt": "moved\n"})
    done = loopbox("verify", *given, "--setup", "exit 7", "--check", CHECK, cwd=broken, input=FIX)
    assert (done.returncode, "state.txt" in done.stderr) == (2, True), done.stderr


@pytest.mark.slow
def test_a_list_that_nothing_installs_from_is_named_even_if_new_dependencies_are_accepted(broken):
    commit_on(broken, "more", {"Cargo.toml": '[dependencies]\nitoa = "1"\n', "requirements.txt": "# none\n"})
    flags = ["--from", "more", "--setup", "true", "--check", "false", "--accept", "new-dependencies"]
    assert "changes to Cargo.toml. " in receipt_of("verify", *flags, cwd=broken, status=1)["checks"]["advice"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"requirements.txt": "six>=99\n", "app.py": "pass\n"}, 1),
        ({"requirements-dev.txt": "ruff==99\n", "NEWS.md": "Updated.\n"}, 1),
        ({"requirements-dev.txt": "ruff==99\n", "app.py": "pass\n"}, 0),
        ({"package.json": '{"dependencies": {"a": "2"}}', "app.py": "pass\n"}, 1),
        ({"yarn.lock": "a@2\n"}, 1),
        ({"package.json": '{"version": "2", "dependencies": {"a": "1"}}'}, 0),
    ],
)
def test_a_patch_does_not_pass_on_packages_that_it_replaces(broken, files, status):
    lists = {"requirements.txt": "six\n", "package.json": '{"dependencies": {"a": "1"}}', "yarn.lock": "a@1\n"}
    commit_on(broken, "main", lists)
    commit_on(broken, "more", files)
    flags = ["--from", "more", "--setup", "true", "--check", "true"]
    checks = receipt_of("verify", *flags, cwd=broken, status=status)["checks"]
    assert checks["residual_failing"] == ["--accept new-dependencies"] * status
    assert not status or "pass --accept new-dependencies" in checks["advice"]
    if "yarn.lock" in files:
        accepted = receipt_of("verify", *flags, "--accept", "new-dependencies", cwd=broken, status=0)
        assert "changes to yarn.lock. " in accepted["checks"]["advice"]


def test_an_empty_patch_saved_with_a_bom(broken):
    assert loopbox("verify", "--patch", "-", "--check", "true", cwd=broken, input="\ufeff\r\n").returncode == 2


@pytest.mark.slow
def test_an_untracked_file_does_not_help_a_branch(broken):
    commit_on(broken, "fix", {"state.txt": "fixed\n"})
    write_files(broken, {"helper.py": ""})
    receipt_of("verify", "--from", "fix", "--check", f"{CHECK} && test -e helper.py", cwd=broken, status=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        f"{MAIL}\n---\n{GIT_FIX}-- \n2.47.0\n\n{NOTE}",
        f"```diff\n{FIX}```\n\n" + "".join(f"  {line}\n" for line in ["```diff", *NOTE.splitlines(), "```"]),
        f"{MAIL}Content-Transfer-Encoding: quoted-printable\n\n---\n{GIT_FIX}diff --git a/note b/note\n"
        + "new file mode 100644\n"
        + NOTE.replace("+note", "+n=6Fte"),
    ],
    ids=["mixed", "fences", "quoted-printable"],
)
def test_all_of_a_patch_is_judged(broken, text):
    receipt_of("verify", "--patch", "-", "--check", f"{CHECK} && grep -qx note note", cwd=broken, input=text, status=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", [FIX.replace("/state", "/svc/state") + NOTE, FIX + " more\n+lost\n"], ids=["top", "counts"]
)
def test_or_none_of_it(tmp_path, text):
    repo = make_repo(tmp_path / "repo", {"svc/state.txt": "broken\n"})
    assert loopbox("verify", "--repo", repo / "svc", "--patch", "-", "--check", CHECK, input=text).returncode == 2


@pytest.mark.slow
def test_a_url_with_a_submodule_that_is_not_to_be_fetched(tmp_path):
    modules = '[submodule "private"]\n\tpath = private\n\turl = ../nowhere\n\tupdate = none\n'
    repo = broken_repo(tmp_path / "repo", **{".gitmodules": modules})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},private")
    git(repo, "commit", "-qm", "Submodule")
    receipt = receipt_of("verify", "--repo", repo.as_uri(), "--patch", "-", "--check", CHECK, input=FIX, status=0)
    assert "private" in remarks(receipt)


@pytest.mark.slow
def test_a_sha256_repository_by_url(tmp_path):
    git(tmp_path, "init", "-q", "-b", "main", "--object-format=sha256", "repo")
    repo = broken_repo(tmp_path / "repo")
    commit_on(repo, "fix", {"state.txt": "fixed\n"})
    commit_on(repo, "main", {"other": ""})
    receipt_of("verify", "--repo", repo.as_uri(), "--from", "fix", "--check", CHECK, status=0)


def test_uncommitted_work_is_judged_against_head(broken):
    assert loopbox("verify", "--uncommitted", "--check", CHECK, cwd=broken).returncode == 2
    (broken / "state.txt").write_text("fixed\n")
    (broken / ".env").write_text("KEY=1\n")
    done = loopbox("verify", "--uncommitted", "--check", CHECK, "--json", cwd=broken)
    receipt = json.loads(done.stdout)
    assert (receipt["verdict"], receipt["checks"]["before"][0]["passed"]) == ("passed", False)
    assert (receipt["files_changed"], "Not judged" in done.stderr) == (["state.txt"], True)
    [row] = loopbox("ls", cwd=broken).stdout.splitlines()[1:]
    assert row.endswith("broken  verify uncommitted work")
