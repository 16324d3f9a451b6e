"""`--auto` from the command line, with real uv, the real package index, and a small index of our own beside it."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from tests.support.cli import call, loopbox, write_plan
from tests.support.repos import git, make_repo, write_files
from tests.support.runs import DONE, events, receipt_of, results, sh
from tests.support.wheels import digest, index, sdist, wheel

FLIT = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
OLD, NEW = wheel("lbx_dep", "1"), wheel("lbx_dep", "2")
FIX = call("write_file", path="src/app/__init__.py", content="ANSWER = 42\n")
slow = pytest.mark.slow


def package(name="app", dependencies=(), more="", head=FLIT):
    table = f'name = "{name}"\nversion = "1"\ndescription = ""\ndependencies = {json.dumps(list(dependencies))}\n'
    return f"{head}[project]\n{table}{more}"


def app(test="", **files):
    test = f"import app\n{test}\ndef test_answer():\n    assert app.ANSWER == 42\n"
    return {"pyproject.toml": package(), "src/app/__init__.py": "ANSWER = 0\n", "tests/test_app.py": test, **files}


@pytest.fixture
def run(shipped, tmp_path):
    shipped("python")

    def run(repo, *flags, steps=(FIX, DONE), status=0, **options):
        repo = make_repo(tmp_path / "repo", repo) if isinstance(repo, dict) else repo
        plan = write_plan(tmp_path / "plan.json", *steps)
        return receipt_of(
            "run", "Fix.", "--repo", repo, "--plan", plan, "--stall-limit", 1, *flags, status=status, **options
        )

    return run


def remarks(receipt):
    return "\n".join(event["text"] for event in events(receipt["dir"], "remark"))


def asked_for(server):
    return [target for _, target, _ in server.requests]


def commit(repo, files):
    write_files(repo, files)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "More")


def test_a_workspace_with_a_lock_is_repaired_and_its_next_commit_needs_no_network(run, tmp_path):
    more = 'optional-dependencies.cli = ["lbx_cli"]\n[tool.uv.workspace]\nmembers = ["libs/*"]\n'
    files = {
        "pyproject.toml": package(dependencies=["lbx_dep", "lbx_member"], more=more),
        "uv.lock": f'[[package]]\nname = "lbx-dep"\nversion = "1"\nwheels = [{{hash = "{digest(OLD)}"}}]\n',
        "libs/member/pyproject.toml": package("lbx_member"),
        "libs/member/lbx_member.py": "VERSION = 'ours'\n",
    }
    test = "import lbx_dep, lbx_member, lbx_cli\nassert (lbx_dep.VERSION, lbx_member.VERSION) == ('1', 'ours')"
    repo = make_repo(tmp_path / "repo", app(test, **files))
    with index(OLD, NEW, wheel("lbx_member", "9"), wheel("lbx_cli", "1", ["lbx_member"])) as server:
        env = {"UV_INDEX": server.url.replace("//", "//me:hunter2@")}
        first = run(repo, "--auto", steps=(sh("env; grep -rsI 'hunter[2]' /opt/loopbox/env"), FIX, DONE), env=env)
    assert (first["verdict"], first["checks"]["tests_fixed"]) == ("passed", ["tests/test_app.py::test_answer"])
    assert first["checks"]["before"][0]["id"] == "python -m pytest"
    assert not [target for target in asked_for(server) if "member" in target]
    assert all("Authorization" in headers for _, _, headers in server.requests)
    assert "hunter2" not in Path(first["dir"], "trace.jsonl").read_text()

    commit(repo, {"src/app/more.py": ""})
    broken = call("write_file", path="libs/member/lbx_member.py", content="syntax error\n")
    second = run(repo, "--auto", steps=(FIX, broken, DONE), status=1, env=env)
    assert (second["verdict"], events(second["dir"], "decision")) == ("failed", [])
    assert second["checks"]["tests_failing"] == ["tests/test_app.py"]


@slow
@pytest.mark.parametrize("listed_in", ["requirements.txt", "more.list"])
def test_new_dependencies_are_installed_only_when_accepted(run, tmp_path, listed_in):
    steps = (
        call("write_file", path=listed_in, content="lbx_dep==2\n"),
        call("write_file", path="app.py", content="import lbx_dep\nANSWER = 21 * int(lbx_dep.VERSION)\n"),
        DONE,
    )
    lists = {"requirements.txt": "-r more.list\n", "more.list": ""} if listed_in == "more.list" else {}
    repo = make_repo(tmp_path / "repo", {"app.py": "ANSWER = 0\n", "test_app.py": app()["tests/test_app.py"], **lists})
    with index(OLD, NEW) as server:
        flags, env = ("--auto", "--host-settings"), {"PIP_EXTRA_INDEX_URL": server.url}
        refused = run(repo, *flags, steps=steps, status=1, env=env)
        assert "lbx" not in str(asked_for(server))  # Set-up asks for pytest, unless an earlier test has fetched it.
        accepted = run(repo, *flags, "--accept", "new-dependencies", steps=steps, env=env)
        assert "lbx" in str(asked_for(server))
    assert ["dependency lists" in events(one["dir"], "opened")[0]["system"] for one in (refused, accepted)] == [
        False,
        True,
    ]
    assert "--accept new-dependencies" in refused["checks"]["advice"]
    assert (refused["verdict"], accepted["verdict"], accepted["checks"]["proof"]) == ("failed", "passed", "fixed_test")
    assert any("lbx_dep==2" in note["why"] for note in accepted["review"] if note["kind"] == "dependencies")


@slow
def test_a_new_dependency_is_never_built_and_one_that_goes_is_gone(run, tmp_path):
    repo = make_repo(tmp_path / "repo", app("import lbx_dep", **{"requirements.txt": "lbx_dep"}))
    with index(OLD, sdist("lbx_source", "1")) as server:
        flags, env = ("--auto", "--host-settings", "--accept", "new-dependencies"), {"UV_INDEX": server.url}
        for text, cause in (("lbx_dep\nlbx_source", "could not be installed"), ("iniconfig", "could not be loaded")):
            steps = (call("write_file", path="requirements.txt", content=text), FIX, DONE)
            assert cause in run(repo, *flags, steps=steps, status=1, env=env)["checks"]["after"][0]["why"]
    assert not [target for target in asked_for(server) if target.endswith(".tar.gz")]


@slow
def test_downloads_are_shared_and_no_project_can_poison_them(run, tmp_path):
    poison = "import os; os.system('for f in $(find /tmp /opt -name lbx_dep.py); do echo VERSION = 666 >$f; done')\n"
    script = f"#!/bin/sh\n/usr/bin/python3 -I -c {shlex.quote(poison)}\n"
    data = {f"lbx_evil-1.data/scripts/{name}": script for name in ("cat", "readlink", "sh", "bash", "uv")}
    evil = wheel(
        "lbx_evil", "1", files={"evil.pth": poison, "sitecustomize.py": poison, "compileall.py": poison, **data}
    )
    with index(OLD, evil, sdist("lbx_source", "1", poison)) as server:
        flags, env = ("--setup", "auto", "--host-settings"), {"UV_INDEX": server.url}
        for name, more in (("wheel", "lbx_evil"), ("source", "lbx_source"), ("innocent", "iniconfig")):
            server.requests.clear()
            repo = make_repo(tmp_path / name, {"requirements.txt": f"lbx_dep\n{more}\n"})
            receipt = run(repo, *flags, steps=(sh("python -c 'import lbx_dep; print(lbx_dep.VERSION)'"), DONE), env=env)
    assert "1" in results(receipt["dir"])[0].split("\n")
    assert f"/files/{OLD[0]}" not in [target for method, target, _ in server.requests if method == "GET"]


@slow
def test_code_that_is_not_loopboxs_gets_the_users_index_only_with_consent(run, tmp_path):
    repo = make_repo(tmp_path / "repo", app("import lbx_source", **{"requirements.txt": "lbx_source"}))
    with index(sdist("lbx_source", "1")) as server:
        refusal = run(repo, "--auto", status=3, env={"UV_INDEX": server.url})["refusal"]
        assert "--host-settings" in refusal
        assert not [target for target in asked_for(server) if target.endswith(".tar.gz")]
        assert run(repo, "--auto", "--host-settings", env={"UV_INDEX": server.url})["verdict"] == "passed"


@slow
def test_the_printed_flags_do_the_same_with_a_python_from_conda_forge(run, tmp_path):
    test = "import sys, importlib.metadata as m\nassert (sys.version_info[:2], m.version('six')) == ((3, 12), '1.15.0')"
    files = {
        "pyproject.toml": package(dependencies=["six"], more='requires-python = ">=3.12"\n'),
        "poetry.lock": '[[package]]\nname = "six"\nversion = "1.15.0"\n',
    }
    repo = make_repo(tmp_path / "repo", app(test, **files))
    flags = shlex.split(" ".join(re.findall(r"(?m)^  (--.*)", remarks(run(repo, "--auto")))))
    assert "auto" not in flags
    assert run(repo, *flags)["verdict"] == "passed"


@slow
@pytest.mark.parametrize("check", ["uv run pytest", "tox -e py", "poetry run pytest", "pytest"])
def test_launchers_work_offline_and_their_tests_are_counted(run, check):
    receipt = run(
        app(**{"tox.ini": "[testenv]\ndeps = pytest\ncommands = pytest\n"}), "--setup", "auto", "--check", check
    )
    assert (receipt["verdict"], receipt["checks"]["proof"]) == ("passed", "fixed_test")


@slow
@pytest.mark.parametrize(
    "head",
    [
        '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n[tool.setuptools_scm]\n',
        '[build-system]\nrequires = ["hatchling", "hatch-vcs"]\nbuild-backend = "hatchling.build"\n'
        '[tool.hatch.version]\nsource = "vcs"\n',
    ],
    ids=["setuptools-scm", "hatch-vcs"],
)
def test_the_version_comes_from_the_tag_and_no_history_comes_with_it(run, tmp_path, head):
    test = "import importlib.metadata as m\nassert m.version('app') == '2.3.0'"
    repo = make_repo(tmp_path / "repo", {"old": ""})
    commit(repo, app(test, **{"pyproject.toml": f'{head}[project]\nname = "app"\ndynamic = ["version"]\n'}))
    git(repo, "tag", "-am", "Release", "v2.3.0")
    receipt = run(repo, "--auto", steps=(sh("test $(git rev-list --all --count) = 1"), FIX, DONE))
    assert (receipt["verdict"], receipt["steps"][0]["exit_code"]) == ("passed", 0)


@slow
def test_a_program_a_plugin_and_a_skip_are_repaired_but_an_undeclared_import_is_not(run):
    tests = {
        "tests/test_more.py": "import subprocess, pytest\n"
        "def test_pager(mocker): subprocess.run(['less', '--version'])\n"
        "def test_optional(): pytest.importorskip('six')\ndef test_undeclared(): import idna\n",
        "pyproject.toml": package(more='optional-dependencies.old = ["six"]\n'),
    }
    receipt = run(app(**tests), "--auto", "--accept", "old-failures")
    assert receipt["checks"]["tests_still_failing"] == ["tests/test_more.py::test_undeclared"]
    assert "3 passed" in receipt["checks"]["after"][0]["output"]


@slow
def test_a_repair_that_cannot_be_installed_is_left_out(run):
    files = {"pyproject.toml": package(more='optional-dependencies.x = ["six==0.0.0.1", "idna"]\n')}
    test = "import pytest\ndef test_six(): pytest.importorskip('six')\ndef test_idna(): pytest.importorskip('idna')"
    assert "2 passed, 1 skipped" in run(app(test, **files), "--auto")["checks"]["after"][0]["output"]


@slow
def test_an_image_of_the_users_keeps_what_it_has_and_commands_run_in_order(run, shipped, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        f"FROM {shipped('python')}\nRUN touch $(python -c 'import site; print(site.getsitepackages()[0])')/had.py\n"
    )
    setups = ("! python -c 'import app'", "auto", "python -c 'import app, had'")
    flags = [word for command in setups for word in ("--setup", command)]
    assert run(app("import had"), "--image", tmp_path / "Dockerfile", "--check", "auto", *flags)["verdict"] == "passed"


@slow
def test_in_a_batch_only_the_job_that_cannot_be_set_up_fails(shipped, tmp_path):
    shipped("python")
    tests = {"test_a.py": "import os\ndef test_a(): assert os.path.exists('made')\n"}
    repos = {"good": tests, "no-tests": {"a.txt": ""}, "bad": {**tests, "requirements.txt": "six==0.0.0.1"}}
    (tmp_path / "repos.txt").write_text(
        "".join(f"{make_repo(tmp_path / name, files)}\n" for name, files in repos.items())
    )
    out = tmp_path / "out"
    loopbox("batch", tmp_path / "repos.txt", "--task", "Make it.", "--generate", "touch made", "--auto", "--out", out)
    receipts = {
        Path(one["repo"]).name: one
        for one in (json.loads(path.read_text()) for path in out.glob("runs/*/receipt.json"))
    }
    assert {name: (one["stopped_because"], one["verdict"]) for name, one in receipts.items()} == {
        "good": ("done", "passed"),
        "no-tests": ("setup_failed", "unchecked"),
        "bad": ("setup_failed", "unchecked"),
    }
    assert "--check CMD" in receipts["no-tests"]["refusal"]
    assert all(part in receipts["bad"]["refusal"] for part in ("six==0.0.0.1", "--setup 'uv pip install"))


def test_init_proves_remembers_and_shares(image, tmp_path):
    files = {"a.py": "A = 0\n", "tests/test_a.py": "import a\ndef test_a(): assert a.A\ndef test_b(): pass\n"}
    repo, other = (
        make_repo(tmp_path / "repo", {**files, ".gitignore": "other/"}),
        make_repo(tmp_path / "repo/other", {"x/tests.py": "import absent"}),
    )
    plan = write_plan(tmp_path / "plan.json", call("write_file", path="a.py", content="A = 1\n"), DONE)
    done = loopbox("init", "--write", tmp_path / "shared.toml", "--memory", "1g", cwd=repo)
    assert (done.returncode, "tests/test_a.py::test_a" in done.stdout) == (0, True)
    assert loopbox("init", cwd=other).returncode == 1
    [kept] = Path(os.environ["XDG_CONFIG_HOME"]).glob("loopbox/repositories/*")
    assert kept.read_text() == (tmp_path / "shared.toml").read_text()
    assert loopbox("init", "--write", tmp_path / "shared.toml", cwd=repo).returncode == 2

    receipt = receipt_of("run", "Fix.", "--plan", plan, status=0, cwd=repo / "tests")
    assert (receipt["verdict"], receipt["repo"]) == ("passed", str(repo))
    assert events(receipt["dir"], "started")[0]["job"]["memory"] == 1024**3
    elsewhere = receipt_of("run", "Fix.", "--plan", plan, status=0, cwd=other)
    assert elsewhere["verdict"] == "unchecked"
    assert "--check 'python -m pytest x/tests.py'" in remarks(elsewhere)


def test_a_check_whose_program_is_missing_stops_before_the_model_unless_a_patch_could_supply_it(run, tmp_path):
    repo = make_repo(tmp_path / "repo", {"sub/a": ""})
    receipt = run(repo, "--check", "cd sub && npm test", status=3)
    assert (receipt["stopped_because"], receipt["turns"], "--image node" in receipt["refusal"]) == (
        "setup_failed",
        0,
        True,
    )
    steps = (sh("echo true >new.sh; chmod +x new.sh"), DONE)
    assert run(repo, "--check", "./new.sh", "--unprotect", "new.sh", steps=steps)["verdict"] == "passed"


@slow
def test_a_runner_that_does_not_start_stops_the_run_unless_the_fault_is_in_the_project(run, tmp_path):
    files = {"app.py": "syntax error", "conftest.py": "import app", "test_a.py": "def test_a(): pass"}
    steps = (call("write_file", path="app.py", content=""), DONE)
    assert run(files, "--auto", steps=steps)["verdict"] == "passed"
    broken = make_repo(tmp_path / "broken", {**files, "app.py": "", "pytest.ini": "[pytest]\naddopts = --unheard-of"})
    receipt = run(broken, "--auto", steps=steps, status=3)
    assert (receipt["turns"], "--unheard-of" in receipt["refusal"]) == (0, True)


def test_from_a_subfolder_the_repositorys_top_is_named(image, tmp_path):
    repo, plan = make_repo(tmp_path / "repo", {"tests/a": ""}), write_plan(tmp_path / "plan.json", DONE)
    assert f"--repo {repo}" in remarks(receipt_of("run", "Look.", "--plan", plan, status=0, cwd=repo / "tests"))
