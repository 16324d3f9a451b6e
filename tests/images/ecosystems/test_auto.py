import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.errors import InputError
from loopbox.images.auto import Lack, choose_setup, find_lack, suggest_setup
from loopbox.images.ecosystems.project import Parsed
from loopbox.images.ecosystems.python_requirements import poetry_requirements
from tests.support.repos import write_files

PACKAGE = '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "a"\n'
EDITABLE = "--use-pep517 -e"


@pytest.fixture
def choose(tmp_path):
    return lambda files, *checks: choose_setup(write_files(tmp_path, files), check_commands=checks)


def installs(chosen):
    return [" ".join(shlex.split(step.removeprefix("python3 -m pip install"))) for step in chosen.command.split(" && ")]


@pytest.mark.parametrize(
    ("files", "steps"),
    [
        ({"pyproject.toml": PACKAGE}, [f"{EDITABLE} ."]),
        (
            {"pyproject.toml": PACKAGE + '[project.optional-dependencies]\ntests = ["x"]\ndev = ["y"]'},
            [f"{EDITABLE} .[tests]"],
        ),
        (
            {"pyproject.toml": PACKAGE + '[project.optional-dependencies]\ndocs = ["x"]\ndev = ["y"]'},
            [f"{EDITABLE} .[dev]"],
        ),
        (
            {
                "pyproject.toml": PACKAGE
                + '[dependency-groups]\ntest = ["x>1", {include-group = "B_c"}]\nb-c = ["y", {include-group = "test"}]'
            },
            [f"{EDITABLE} . x>1 y"],
        ),
        (
            {"pyproject.toml": '[project]\ndependencies = ["x"]\n[project.optional-dependencies]\ntest = ["y"]'},
            ["-- x y"],
        ),
        (
            {"pyproject.toml": '[tool.poetry]\npackage-mode = false\ndependencies = {python = "^3.9", x = "^1.2"}'},
            ["-- x>=1.2,==1.*"],
        ),
        (
            {"pyproject.toml": "[tool.ruff]\n", "requirements.txt": "x\n", "requirements-dev.txt": "y\n"},
            ["-r requirements.txt", "-r requirements-dev.txt"],
        ),
        (
            {"setup.py": "", "tests/requirements.txt": "x\n", "requirements-dev.txt": "y\n"},
            ["-r tests/requirements.txt", f"{EDITABLE} ."],
        ),
        ({"setup.py": "setup(extras_require={'test': ['x']})"}, [f"{EDITABLE} .[test]"]),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting =\n  x\n"}, [f"{EDITABLE} .[testing]"]),
        (
            {
                "setup.py": "",
                "ci.txt": "z",
                "tox.ini": "[testenv]\ndeps =\n  x  # why\n  py27: old\n  {[base]deps}\n  -r{toxinidir}/ci.txt\n",
            },
            ["-r ci.txt", f"{EDITABLE} . x"],
        ),
        (
            {
                "pyproject.toml": ("\ufeff" + PACKAGE).replace("\n", "\r\n"),
                "requirements.txt": "x\r\n".encode("utf-16"),
            },
            ["-r requirements.txt", f"{EDITABLE} ."],
        ),
    ],
)
def test_python_projects(choose, files, steps):
    chosen = choose(files)
    assert (installs(chosen), chosen.build, chosen.image) == (steps, None, None)


def test_what_the_checks_call_is_installed_before_the_projects_pins(choose):
    files = {"requirements.txt": "pytest==8.0", "pytest.ini": "[pytest]\naddopts = --cov=a"}
    assert installs(choose(files, "pytest -q", "mypy .")) == ["--upgrade pytest mypy pytest-cov", "-r requirements.txt"]


def test_a_requirement_stays_one_argument_and_is_never_an_option(choose):
    chosen = choose({"pyproject.toml": PACKAGE + '[dependency-groups]\ntest = ["x; echo $(y)", "--pre", 5]'})
    assert shlex.split(chosen.command)[-2:] == [".", "x; echo $(y)"]


@pytest.mark.parametrize(
    ("constraint", "specifier"),
    [("^0.2.1", ">=0.2.1,==0.2.*"), ("~1.2.3", ">=1.2.3,==1.2.*"), ("1.2", "==1.2"), (">=1, <3", ">=1, <3"), ("*", "")],
)
def test_poetrys_constraints(constraint, specifier):
    assert poetry_requirements(Parsed({"x": {"version": constraint, "extras": ["y"]}})) == [f"x[y]{specifier}"]


def test_compiled_code_gets_a_toolchain_and_a_build(choose):
    chosen = choose({"setup.py": "setup(ext_modules=[Extension('a', ['a.c'])])"})
    assert (chosen.image, installs(chosen)[0]) == ("build", "--upgrade setuptools")
    assert chosen.build.endswith("build_ext --inplace --force")


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ({}, "npm install --include=dev --no-package-lock"),
        ({"package-lock.json": "{}"}, "npm ci --include=dev"),
        ({"yarn.lock": ""}, "npm install --global --force yarn@1 && yarn install --frozen-lockfile"),
    ],
)
def test_node_projects(choose, files, setup):
    chosen = choose({"package.json": "\ufeff{}", **files})
    assert (chosen.command, chosen.build, chosen.image) == (setup, None, "node")


def test_the_checks_say_which_half_of_a_mixed_project_matters(choose):
    files = {"requirements.txt": "x", "package.json": '{"scripts": {"build": "tsc"}}'}
    assert "npm" not in choose(files, "pytest").command
    assert "pip" not in choose(files, "npm test").command
    both = choose(files, "make test")
    assert ("pip" in both.command, "npm" in both.command, both.build) == (True, True, "npm run build")


@pytest.mark.parametrize("name", ["pyproject.toml", "package.json"])
@pytest.mark.parametrize("text", ["[oops", "a = " + "[" * 100_000, "[" * 100_000, "a." * 20_000 + "a=1"], ids=range(4))
def test_a_broken_file_is_named(choose, name, text):
    with pytest.raises(InputError, match=f"cannot read {name}"):
        choose({name: text})


def test_links_are_not_followed(tmp_path):
    write_files(tmp_path, {"outside/requirements.txt": "x", "outside/pyproject.toml": PACKAGE, "tree/a": ""})
    (tmp_path / "tree/pyproject.toml").symlink_to(tmp_path / "outside/pyproject.toml")
    (tmp_path / "tree/tests").symlink_to(tmp_path / "outside")
    assert choose_setup(tmp_path / "tree").command is None


@pytest.mark.parametrize(("check", "image"), [("pytest", None), ("node test.js", "node")])
def test_with_nothing_to_install_the_checks_still_choose_the_image(tmp_path, check, image):
    chosen = choose_setup(tmp_path, check_commands=[check])
    assert (chosen.command, chosen.build, chosen.image) == (None, None, image)


keys = st.sampled_from(["scripts", "build", "packageManager", "version", "extras", "markers", "x"])
shapes = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(keys, inner)
)


@given(shape=st.dictionaries(keys, shapes))
def test_any_shape_of_settings_can_be_read(tmp_path_factory, shape):
    tree = write_files(tmp_path_factory.mktemp("tree"), {"package.json": json.dumps(shape), "pnpm-lock.yaml": ""})
    assert "pnpm install" in choose_setup(tree).command
    assert len(poetry_requirements(Parsed(shape))) == len(shape)


@pytest.mark.parametrize(
    ("output", "lack"),
    [
        ("E   ModuleNotFoundError: No module named 'yaml'", Lack("module", "yaml")),
        ("/usr/bin/python: No module named mypy", Lack("module", "mypy")),
        ("Error: Cannot find module '@scope/x'", Lack("module", "@scope/x")),
        ("sh: 1: jest: not found", Lack("program", "jest")),
        ("bash: line 1: npm: command not found", Lack("program", "npm", "node")),
        ("make: cc: No such file or directory", Lack("program", "cc", "build")),
        ("pytest: error: unrecognized arguments: --cov=a", Lack("option", "--cov")),
    ],
)
def test_suggestions(output, lack):
    assert find_lack(output) == lack
    assert (f"--image {lack.image}" if lack.image else lack.name) in suggest_setup(output)
    assert "--setup auto" in suggest_setup(output)
    assert "--setup auto" not in suggest_setup(output, tried_auto=True)
    assert "--engine docker" in suggest_setup(output, on_host=True)


@pytest.mark.parametrize(
    "output", ["assert 1 == 2", "Cannot find module './sum'", "KeyError: not found", "ERROR: not found: a.py::b"]
)
def test_an_ordinary_failure_brings_no_suggestion(output):
    assert suggest_setup(output) is None
