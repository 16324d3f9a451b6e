import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.images.auto import find_checks
from loopbox.images.ecosystems.project import Project
from loopbox.images.toolchains import fits, parse_toolchains
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from tests.images.ecosystems.made_up import choose, project_of
from tests.support.repos import write_files


def commands(setup):
    return " && ".join(step.command for step in setup.steps)


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ({}, "npm install --include=dev --no-package-lock"),
        ({"package-lock.json": "{}"}, "npm ci --include=dev"),
        ({"yarn.lock": ""}, "npm install --global --force yarn@1 && yarn install --frozen-lockfile"),
    ],
)
def test_node_projects(files, setup):
    chosen = choose({"package.json": "\ufeff{}", **files})
    assert (commands(chosen), chosen.build, chosen.image) == (setup, None, "node")


def test_the_checks_say_which_half_of_a_mixed_project_matters():
    files = {"requirements.txt": "x", "package.json": '{"scripts": {"build": "tsc"}}'}
    assert "npm" not in commands(choose(files, "pytest"))
    assert "pip" not in commands(choose(files, "npm test"))
    both = choose(files, "make test")
    assert ("pip" in commands(both), "npm" in commands(both), both.build) == (True, True, "npm run build")


def test_other_languages_have_a_check_too():
    assert find_checks(project_of({"package.json": '{"scripts": {"test": "jest"}}'}))[0].command == "npm test"
    assert find_checks(project_of({"Makefile": "all:\ncheck: all\n\t./run"}))[0].command == "make check"


@pytest.mark.parametrize("name", ["pyproject.toml", "package.json"])
@pytest.mark.parametrize("text", ["[oops", "a = " + "[" * 100_000, "[" * 100_000, "a." * 20_000 + "a=1"], ids=range(4))
def test_a_broken_file_is_named(name, text):
    with pytest.raises(InputError, match=f"cannot read {name}"):
        choose({name: text, "setup.py": ""})


def test_an_ini_file_that_lacks_an_equals_sign_is_named():
    with pytest.raises(InputError, match=r"cannot read setup\.cfg"):
        choose({"setup.cfg": "[options]\ninstall_requires\n    six\n"})


def test_links_are_followed_only_within_the_source(tmp_path):
    tree = write_files(tmp_path, {"outside": "secret", "tree/lists/a.txt": "x"}) / "tree"
    for name, target in {
        "absolute": tmp_path / "outside",
        "up": "../outside",
        "loop": "loop",
        "in": "lists/a.txt",
    }.items():
        (tree / name).symlink_to(target)
    project = Project.of(Baseline.record(Source(str(tree)), tmp_path / "git", Deadline())[0])
    assert [project.text(name) for name in ("absolute", "up", "loop", "in")] == ["", "", "", "x"]


@pytest.mark.parametrize(("check", "image"), [("pytest", None), ("node test.js", "node")])
def test_with_nothing_to_install_the_checks_still_choose_the_image(check, image):
    chosen = choose({}, check)
    assert (chosen.steps, chosen.build, chosen.image) == ([], None, image)


def test_toolchains_as_people_write_them():
    given = ["python=3.9", "Python == 3.12", "nodejs>=20,<23", "go@1.22", "jq"]
    assert parse_toolchains(given) == {"python": "=3.12", "nodejs": ">=20,<23", "go": "=1.22", "jq": ""}
    assert [fits("3.11.2", versions) for versions in ("", "=3.11", "=3.1", ">=3.11.4")] == [True, True, False, False]


@pytest.mark.parametrize("text", ["other::python", "../x", "python=3.12; id", "env", "python=", "https://a.example/x"])
def test_a_toolchain_is_only_a_name_and_a_version(text):
    with pytest.raises(InputError) as refusal:
        parse_toolchains([text])
    assert refusal.value.setting == "toolchain"


keys = st.sampled_from(["scripts", "build", "packageManager", "version", "x"])
shapes = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(keys, inner)
)


@given(shape=st.dictionaries(keys, shapes))
def test_any_shape_of_package_json_can_be_read(shape):
    assert "pnpm install" in commands(choose({"package.json": json.dumps(shape), "pnpm-lock.yaml": ""}))
