"""Whole runs from the command line, on real projects with one line broken."""

import base64
import hashlib
import io
import json
import tarfile
from pathlib import Path

import pytest

from loopbox.sandbox.egress.host import read_host
from tests.support import projects
from tests.support.cli import call, loopbox, write_plan
from tests.support.repos import fingerprint, make_repo
from tests.support.runs import CHECK, DONE, FIX, broken_repo, events, receipt_of, sh
from tests.support.web import serve

HOST = read_host(everything=True)
AUTO = ("--setup", "auto", *["--host-settings"] * bool(HOST.indexes or HOST.proxies))
NO_NETWORK = sh('[ "$(id -u)" != 0 ] && [ -z "$https_proxy" ] && ! grep -q eth0 /proc/net/dev')


def run(tmp_path, folder, check, *steps, flags=(), status=0, **options):
    plan = write_plan(tmp_path / "plan.json", *steps)
    arguments = ("run", "Repair it.", "--repo", folder, "--check", check, "--plan", plan, *flags)
    return receipt_of(*arguments, status=status, **options)


def assert_one_line_repaired(receipt, path):
    assert (receipt["verdict"], receipt["files_changed"]) == ("passed", [path])
    assert [check["passed"] for check in receipt["checks"]["before"]] == [False]
    lines = Path(receipt["dir"], receipt["patch"]).read_text().splitlines()
    assert [line[0] for line in lines if line.startswith(("+", "-"))] == ["-", "+", "-", "+"]


@pytest.mark.slow
def test_a_project_without_dependencies_needs_no_setup(image, tmp_path):
    project = projects.SETUP_PY
    folder = project.unpack(tmp_path / "source")
    before = fingerprint(folder)
    receipt = run(tmp_path, folder, "python3 -m pytest -q -k 'dasherize or ordinal'", project.repair, DONE)
    assert_one_line_repaired(receipt, project.path)
    assert receipt["checks"]["tests_fixed"]
    assert fingerprint(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "project",
    [projects.SETUP_PY, projects.FLAT, projects.SRC_LAYOUT, projects.TEST_EXTRAS],
    ids=lambda project: project.name,
)
def test_setup_auto(image, tmp_path, project):
    folder, flags = project.unpack(tmp_path / "source"), AUTO
    receipt = run(tmp_path, folder, project.check, NO_NETWORK, project.repair, DONE, flags=flags)
    assert_one_line_repaired(receipt, project.path)
    assert receipt["steps"][0]["exit_code"] == 0
    assert receipt["checks"]["evidence"] == "tests"


@pytest.mark.slow
def test_a_c_extension_is_rebuilt_and_never_tested_stale(own_cache, shipped, tmp_path):
    shipped("build")
    project = projects.C_EXTENSION
    folder, flags = project.unpack(tmp_path / "source"), AUTO
    receipt = run(tmp_path, folder, project.check, NO_NETWORK, project.repair, DONE, flags=flags)
    assert_one_line_repaired(receipt, project.path)
    assert receipt["steps"][0]["exit_code"] == 0

    # This extension is optional: its build succeeds whatever the compiler says. The old one must not be there.
    garbage = call("write_file", path=project.path, content="garbage\n")
    check = "python -c 'import markupsafe._speedups'"
    second = run(tmp_path, folder, check, garbage, DONE, flags=(*flags, "--stall-limit", 1), status=1)
    assert [result["passed"] for result in (*second["checks"]["before"], *second["checks"]["after"])] == [True, False]
    assert second["image"] == receipt["image"]
    assert events(receipt["dir"], "decision")
    assert not events(second["dir"], "decision"), "the second run should skip set-up"


def publish(registry, name, code):
    manifest = {"name": name, "version": "1.0.0"}
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for file, text in {"package.json": json.dumps(manifest), "index.js": code}.items():
            member = tarfile.TarInfo(f"package/{file}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(data.getvalue()).digest()).decode()
    dist = {"tarball": f"http://{registry.place}/{name}.tgz", "integrity": f"sha512-{digest}"}
    versions = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**manifest, "dist": dist}}}
    registry.pages |= {f"/{name}": json.dumps(versions).encode(), f"/{name}.tgz": data.getvalue()}


@pytest.mark.slow
def test_a_node_project_with_a_dependency(own_cache, shipped, tmp_path):
    shipped("node")
    package = {"name": "sums", "scripts": {"test": "node test.js"}, "dependencies": {"plus": "^1.0.0"}}
    files = {
        "package.json": json.dumps(package),
        "sum.js": 'module.exports = (numbers) => numbers.reduce(require("plus"), 1);\n',
        "test.js": 'require("assert").equal(require("./sum")([2, 3]), 5);\n',
    }
    repair = call("edit_file", path="sum.js", old="), 1)", new="), 0)")
    with serve({}) as registry:
        publish(registry, "plus", "module.exports = (a, b) => a + b;")
        receipt = run(
            *(tmp_path, make_repo(tmp_path / "source", files), "npm test", NO_NETWORK, repair, DONE),
            flags=("--setup", "auto", "--host-settings"),
            env={"npm_config_registry": f"http://{registry.place}/"},
        )
    assert_one_line_repaired(receipt, "sum.js")
    assert receipt["steps"][0]["exit_code"] == 0
    assert [target for _, target, _ in registry.requests] == ["/plus", "/plus.tgz"]


def test_with_nothing_to_install_auto_says_so_and_goes_on(image, tmp_path):
    receipt = run(tmp_path, broken_repo(tmp_path / "source"), CHECK, FIX, DONE, flags=("--setup", "auto"))
    assert (receipt["verdict"], receipt["image"]) == ("passed", image)
    assert "nothing to install" in str(events(receipt["dir"], "remark"))


def test_a_missing_module_brings_a_suggestion(image, tmp_path):
    folder, plan = make_repo(tmp_path / "source", {"a.txt": ""}), write_plan(tmp_path / "plan.json")
    check = "python3 -c 'import absent_module'"
    done = loopbox("run", "Repair it.", "--repo", folder, "--check", check, "--plan", plan, "--stall-limit", 1)
    assert ("lack absent_module" if image == "host" else "cannot import absent_module") in done.stderr
    assert "--setup auto" in done.stderr
