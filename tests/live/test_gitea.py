"""From a list of repositories to merged pull requests, on a real Gitea."""

import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.live.gitea import gitea
from tests.support.cli import loopbox, start, wait_until, write_plan
from tests.support.runs import CHECK, DONE, FIX, receipt_of, sh

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("image")]
BROKEN = {"state.txt": "broken\n"}
ROOT = Path(__file__).parents[2]


@pytest.fixture
def forge(tmp_path_factory):
    with gitea(tmp_path_factory.mktemp("gitea")) as running:
        running.ask("POST", "/orgs", username="team")
        yield running


def batch(forge, tmp_path, *more, user="admin"):
    listed, out = tmp_path / "repos.txt", tmp_path / "out"
    listed.write_text(loopbox("repos", f"{forge.root}/team", env=forge.env(user)).stdout)
    plan = write_plan(tmp_path / "plan.json", FIX, *more, DONE)
    flags = ["--task", "Fix the state", "--check", CHECK, "--plan", plan, "--out", out]
    done = loopbox("batch", listed, *flags, env=forge.env(user))
    assert done.returncode == 0, done.stderr
    return out


def by_job(forge, *words, status=0, user="admin"):
    return {row["job"]: row for row in receipt_of(*words, status=status, env=forge.env(user))}


def test_twenty_repositories_end_with_one_pull_request_each(forge, tmp_path, home):
    names = [f"r{number:02}" for number in range(20)]
    for name in names:
        forge.make(f"team/{name}", BROKEN, private=name < "r10")
    forge.make("team/old", BROKEN)
    forge.ask("PATCH", "/repos/team/old", archived=True)
    forge.ask("POST", "/orgs/team/labels", name="fleet", color="#00aabb")
    out = batch(forge, tmp_path)
    publish = ["publish", "--batch", out, "--branch", "fix", "--label", "fleet", "--yes"]

    for opened in ("r02", "r09"):
        with start(*publish, env=forge.env(), start_new_session=True) as process:
            wait_until(lambda name=opened: forge.pulls(f"team/{name}"))
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        assert not forge.pulls("team/r19")
    first = by_job(forge, *publish)
    assert [(job, row["status"], row["number"]) for job, row in first.items()] == [(name, "open", 1) for name in names]
    assert by_job(forge, *publish) == first
    for name in names:
        (pull,) = forge.pulls(f"team/{name}")
        assert (pull["title"], CHECK in pull["body"], pull["labels"][0]["name"]) == ("Fix the state", True, "fleet")

    forge.commit("team/r00", {"new.txt": "The base has moved.\n"})
    forge.commit("team/r01", {"state.txt": "broken otherwise\n"})
    forge.commit("team/r02", {"review.txt": "A reviewer's.\n"}, "fix")
    forge.ask("PATCH", "/repos/team/r03/pulls/1", state="closed")
    batch(forge, tmp_path, sh("echo more >more.txt"))
    second = by_job(forge, *publish, status=1)
    assert [job for job, row in second.items() if row["problem"]] == ["r02"]
    assert [job for job in names if second[job]["commit"] == first[job]["commit"]] == ["r02", "r03"]

    forge.commit("team/r04", {"new.txt": "The base has moved.\n"})
    forge.commit("team/r05", {"state.txt": "broken otherwise\n"})
    body = forge.pulls("team/r04")[0]["body"]
    forge.ask("PATCH", "/repos/team/r04/pulls/1", title="Theirs", body=f"Above\n{body}\nBelow")
    third = by_job(forge, *publish, status=1)
    assert [job for job in names if third[job]["commit"] != second[job]["commit"]] == ["r04"]
    assert "conflicts" in third["r05"]["problem"]
    assert forge.git("team/r04", "diff", "--name-only", "main", "fix").split() == ["more.txt", "state.txt"]
    (pull,) = forge.pulls("team/r04")
    assert forge.git("team/r04", "rev-parse", "main")[:12] in pull["body"]
    assert (pull["title"], pull["body"][:5], pull["body"][-5:], pull["body"].count("Fixed it.")) == (
        "Theirs",
        "Above",
        "Below",
        1,
    )

    forge.ask("POST", f"/repos/team/r06/statuses/{third['r06']['commit']}", state="failure", context="ci")
    for name in names[8:]:
        merge, how = f"/repos/team/{name}/pulls/1/merge", "squash" if name < "r14" else "merge"
        wait_until(lambda merge=merge, how=how: forge.attempt("POST", merge, Do=how).is_success)
    wait_until(lambda: by_job(forge, "status", "--batch", out)["r05"]["status"] == "conflicting")
    standing = {job: row["status"] for job, row in by_job(forge, "status", "--batch", out).items()}
    assert Counter(standing.values()) == {"merged": 12, "open": 5, "closed": 1, "conflicting": 1, "failing": 1}
    assert (standing["r06"], "12 merged" in (out / "report.html").read_text()) == ("failing", True)

    assert by_job(forge, *publish, "--repair", status=1)["r05"]["problem"] is None
    by_job(forge, "publish", "--batch", out, "--close", "--yes")
    by_job(forge, *publish)
    assert [[pull["state"] for pull in forge.pulls(f"team/{name}")] for name in names] == [["closed"]] * 20
    assert [name for name in names[:8] if forge.git(f"team/{name}", "branch", "--list", "fix")] == ["r02"]
    token = forge.tokens["admin"].encode()
    assert [
        path for top in (out, home) for path in top.rglob("*") if path.is_file() and token in path.read_bytes()
    ] == []


def test_a_missing_token_a_protected_branch_and_a_repository_that_is_gone_each_get_one_line(forge, tmp_path):
    for name in ("fine", "gone", "guarded"):
        forge.make(f"team/{name}", BROKEN)
    publish = ["publish", "--batch", batch(forge, tmp_path), "--branch", "fix", "--yes"]
    done = loopbox(*publish)
    assert (done.returncode, done.stdout.count("GITEA_TOKEN")) == (1, 1), done.stdout

    forge.ask("DELETE", "/repos/team/gone")
    forge.ask("POST", "/repos/team/guarded/branch_protections", rule_name="fi*")
    problems = {job: row["problem"] for job, row in by_job(forge, *publish, status=1).items()}
    assert (problems["fine"], "gone" in problems["gone"], "protected" in problems["guarded"]) == (None, True, True)
    forge.ask("DELETE", "/repos/team/guarded/branch_protections/fi*")
    assert by_job(forge, *publish, status=1)["guarded"]["status"] == "open"


def test_an_outsider_publishes_a_draft_from_a_fork(forge, tmp_path):
    forge.make("team/app", BROKEN)
    publish = ["publish", "--batch", batch(forge, tmp_path, user="outsider"), "--branch", "fix", "--draft", "--yes"]
    by_job(forge, *publish, "--reviewer", "admin", user="outsider")
    forge.commit("team/app", {"a.txt": "a"})
    forge.commit("team/app", {"b.txt": "b"})
    by_job(forge, *publish, "--title", "Mend it", user="outsider")
    (pull,) = forge.pulls("team/app")
    assert (pull["title"], pull["head"]["repo"]["full_name"]) == ("WIP: Mend it", "outsider/app")
    assert [one["login"] for one in pull["requested_reviewers"]] == ["admin"]
    assert forge.git("outsider/app", "rev-parse", "fix^") == forge.git("team/app", "rev-parse", "main")


def test_the_action_judges_a_pull_request_and_keeps_one_comment(forge, tmp_path):
    forge.make("team/app", BROKEN, private=True)
    forge.commit("team/app", {"state.txt": "wrong\n"}, "theirs", onto="main")
    url = forge.ask("POST", "/repos/team/app/pulls", head="theirs", base="main", title="Theirs")["html_url"]
    wait_until(lambda: forge.git("team/app", "for-each-ref", "refs/pull"))
    assert (
        receipt_of("verify", "--pr", url, "--comment", "--check", CHECK, status=1, env=forge.env())["verdict"]
        == "failed"
    )

    forge.commit("team/app", {"state.txt": "fixed\n"}, "theirs")
    head = forge.git("team/app", "rev-parse", "theirs")
    wait_until(lambda: forge.pulls("team/app")[0]["head"]["sha"] == head)
    summary = tmp_path / "summary.md"
    given = {"ARGS": f"--check '{CHECK}'", "COMMENT": "true", "COMMIT": head, "PR": url, **forge.env()}
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(ROOT), "GITHUB_STEP_SUMMARY": str(summary)}
    for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]:
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(shell, env={**os.environ, **given, **runner}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    (comment,) = forge.ask("GET", "/repos/team/app/issues/1/comments")
    assert (head[:12] in comment["body"], summary.read_text().strip() in comment["body"]) == (True, True)
    assert "passes its checks" in summary.read_text()
