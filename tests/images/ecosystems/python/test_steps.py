import shlex

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.errors import SetupError
from loopbox.images.auto import find_checks, new_needs
from loopbox.images.ecosystems.project import Parsed
from loopbox.images.ecosystems.python.environment import PINS
from loopbox.images.ecosystems.python.notation import from_table
from loopbox.images.ecosystems.setups import Repair, Request
from tests.images.ecosystems.made_up import PACKAGE, choose, installs, project_of

OWN, COMPUTED = "--no-deps -e .", "-e ."
EXTRAS = PACKAGE + "[project.optional-dependencies]\n"
POETRY = '[build-system]\nbuild-backend = "poetry.core.masonry.api"\n[tool.poetry]\nname = "a"\n'
LIBRARY = PACKAGE.replace('"a"', '"lib"') + 'dependencies = ["deep"]\n'
LISTS = {
    "a package": ({"pyproject.toml": PACKAGE}, ["", OWN]),
    "a test extra": ({"pyproject.toml": EXTRAS + 'tests = ["x"]\ndev = ["y"]'}, ["x", OWN]),
    "dev, less its tools": ({"pyproject.toml": EXTRAS + 'docs = ["x"]\ndev = ["y", "Sphinx", "ruff"]'}, ["y", OWN]),
    "an extra's extra": ({"pyproject.toml": EXTRAS + 'test = ["A[cli]"]\ncli = ["x", "a[test]"]'}, ["x", OWN]),
    "another platform's": ({"pyproject.toml": EXTRAS + "test = [\"x; os_name == 'nt'\", 'y']"}, ["y", OWN]),
    "this very Python's": ({"pyproject.toml": EXTRAS + "test = [\"x; python_full_version < '3.11.3'\"]"}, ["x", OWN]),
    "groups in a circle": (
        {
            "pyproject.toml": PACKAGE
            + '[dependency-groups]\ntest = ["x>1", {include-group = "B_c"}]\nb-c = ["y", {include-group = "test"}]'
        },
        ["x>1 y", OWN],
    ),
    "an application": (
        {"pyproject.toml": '[project]\ndependencies = ["x"]\noptional-dependencies.test = ["y"]'},
        ["x y"],
    ),
    "Poetry's application": (
        {"pyproject.toml": POETRY + 'dependencies = {python = "^3.9", x = "^1.2"}'},
        ["x==1.*,>=1.2"],
    ),
    "Poetry's package": (
        {
            "pyproject.toml": POETRY
            + 'group.test.dependencies.y = "*"\ndependencies.z = {version = "1", optional = true}',
            "a.py": "",
        },
        ["y", OWN],
    ),
    "a Pipfile": (
        {"Pipfile": '[packages]\nx = "*"\n[dev-packages]\ny = {version = "==1", extras = ["z"]}'},
        ["x y[z]==1"],
    ),
    "requirements": (
        {"pyproject.toml": "[tool.ruff]\n", "requirements.txt": "x\n", "requirements-dev.txt": "y\n"},
        ["-r requirements.txt -r requirements-dev.txt"],
    ),
    "test requirements": (
        {"setup.py": "", "tests/requirements.txt": "x\n", "requirements-dev.txt": "y\n"},
        ["-r tests/requirements.txt", COMPUTED],
    ),
    "setup.py": (
        {"setup.py": "base = ['x']\nmore = dict(test=base + ['y'])\nsetup(install_requires=base, extras_require=more)"},
        ["x y", f"{COMPUTED}[test]"],
    ),
    "setup.cfg": (
        {"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting =\n  x # why\n"},
        ["x", f"{COMPUTED}[testing]"],
    ),
    "tox.ini": (
        {
            "pyproject.toml": EXTRAS + 'cli = ["c"]',
            "ci.txt": "z",
            "tox.ini": "[base]\ndeps = b\n[testenv]\nextras = cli\ndeps =\n  x  # why\n  py27: old\n  !pypy: new\n"
            "  {[base]deps}\n  -r{toxinidir}/ci.txt\n",
        },
        ["x new b -r ci.txt c", OWN],
    ),
    "tox in TOML": (
        {
            "pyproject.toml": PACKAGE
            + '[tool.tox.env_run_base]\ndependency_groups = ["g"]\n[dependency-groups]\ng = ["x"]'
        },
        ["x", OWN],
    ),
    "nox": (
        {
            "pyproject.toml": EXTRAS + 'cli = ["c"]',
            "noxfile.py": "D = ['x']\ndef tests(s): s.install('-e', '.[cli]', *D)\ndef lint(s): s.install('l')",
        },
        ["c x", OWN],
    ),
    "hatch": ({"pyproject.toml": PACKAGE + '[tool.hatch.envs.default]\ndependencies = ["x"]'}, ["x", OWN]),
    "a linter's settings above": (
        {"pyproject.toml": "[tool.ruff]", "run.py": "", "api/pyproject.toml": LIBRARY},
        ["deep", "--no-deps -e ./api"],
    ),
    "an old export of a lock": (
        {"pyproject.toml": PACKAGE, "uv.lock": "version = 1", "requirements.txt": "x==0"},
        ["", OWN],
    ),
    "a workspace with no package at its top": (
        {
            "pyproject.toml": '[tool.uv.workspace]\nmembers = ["lib"]',
            "lib/pyproject.toml": LIBRARY + '[dependency-groups]\ndev = ["d"]',
            "uv.lock": '[[package]]\nname = "pywin32"\nversion = "1"',
        },
        [f"-c {PINS} deep d", "--no-deps -e ./lib"],
    ),
    "old line ends": ({"setup.cfg": "[options]\rinstall_requires =\r  x\r"}, ["x"]),
    "uncompiled": (
        {"requirements.in": "x", "requirements/local.txt": "y"},
        ["-r requirements.in -r requirements/local.txt"],
    ),
    "tox that calls Poetry": (
        {"pyproject.toml": EXTRAS + 'dev = ["y"]', "tox.ini": "[testenv]\ndeps = poetry"},
        ["y", OWN],
    ),
    "frozen under conda": ({"setup.cfg": "[options]\ninstall_requires = x @ file:///croot/x_1/work"}, ["x"]),
    "another platform's wheel": (
        {
            "pyproject.toml": PACKAGE
            + 'dependencies = ["x"]\n[[tool.uv.sources.x]]\nurl = "https://a.example"\nmarker = "os_name == \'nt\'"'
        },
        ["x", OWN],
    ),
    "its own index": (
        {"Pipfile": '[[source]]\nname = "pypi"\nurl = "https://pypi.corp.example"\n[packages]\nx = "*"'},
        ["--index https://pypi.corp.example --index-strategy unsafe-first-match x"],
    ),
    "saved on Windows": (
        {"pyproject.toml": ("\ufeff" + PACKAGE).replace("\n", "\r\n"), "requirements.txt": "x\r\n".encode("utf-16")},
        ["-r requirements.txt", OWN],
    ),
    "in a subfolder": (
        {"README": "", "api/pyproject.toml": LIBRARY, "docs/requirements.txt": "x"},
        ["deep", "--no-deps -e ./api"],
    ),
}


@pytest.mark.parametrize(("files", "steps"), LISTS.values(), ids=LISTS)
def test_where_dependencies_are_found(files, steps):
    chosen = choose(files)
    assert (installs(chosen), chosen.build, chosen.image, chosen.toolchains) == (steps, None, None, ["python=3.11"])


OWN_PACKAGES = {
    **{
        line: {"requirements.txt": f"{line}\n"}
        for line in ("./libs/lib", "-e libs/lib", "-e file:libs/lib#egg=lib", "lib==1")
    },
    "by URL": {"requirements.txt": "lib @ file:///${PROJECT_ROOT}/libs/lib"},
    "Poetry": {"pyproject.toml": POETRY + 'dependencies.lib = {path = "libs/lib"}'},
    "Pipenv": {"Pipfile": '[packages]\nlib = {path = "./libs/lib", editable = true}'},
    "uv's source": {
        "pyproject.toml": '[project]\ndependencies = ["lib"]\n[tool.uv.sources]\nlib = {path = "libs/lib"}'
    },
    "uv's workspace": {"pyproject.toml": '[project]\nname = "top"\n[tool.uv.workspace]\nmembers = ["libs/*"]'},
}


@pytest.mark.parametrize("files", OWN_PACKAGES.values(), ids=OWN_PACKAGES)
def test_a_package_of_the_projects_is_editable_and_never_asked_of_an_index(files):
    first, second = choose({**files, "libs/lib/pyproject.toml": LIBRARY}).steps
    assert "deep" in shlex.split(first.command)
    assert "lib" not in first.command + str(list(first.files.values()))
    assert "lib" in "".join(first.extra_files.values()).split(), "nor may another package bring it"
    assert (second.command, second.ways[0].access) == ("uv pip install --no-deps -e ./libs/lib", "offline")


def test_a_package_whose_name_is_computed_is_known_by_its_folder():
    chosen = choose({"requirements.txt": "six", "tools/six/setup.py": "setup(name=about['title'])"})
    assert (chosen.steps[0].files, installs(chosen)[1]) == ({"requirements.txt": b""}, "-e ./tools/six")


def test_a_remembered_repair_goes_with_its_declaration():
    repairs = [Repair("package", "dropped"), Repair("package", "pytest-mock")]
    assert installs(choose({"pyproject.toml": PACKAGE}, repairs=repairs))[0] == "pytest-mock"


@pytest.mark.parametrize(
    "line",
    [r'x; platform_machine != "\x22\n\x2di evil"', "x --hash=sha256:aa\x0b-i evil", 'x; platform_machine != "${evil}"'],
)
def test_no_line_can_smuggle_an_option_into_a_guarded_step(line):
    step = choose({"requirements.txt": line}).steps[0]
    overriding = tomli_w.dumps({"tool": {"uv": {"override-dependencies": [line]}}})
    needs = needs_of({"requirements.txt": "y"}, {"requirements.txt": line, "pyproject.toml": overriding})
    assert "evil" not in str(step) + str(needs.step)


def test_a_path_that_is_not_in_the_source_is_named():
    with pytest.raises(SetupError, match=r"\.\./lib.*--repo"):
        choose({"pyproject.toml": POETRY + 'dependencies.lib = {path = "../lib"}'})


def test_the_first_step_gets_only_the_lists_and_a_new_version_does_not_change_it():
    lists = {
        "requirements/test.txt": "-r base.txt\n-c ../c.txt\nx==1 \\\n  --hash=sha256:ab\n--pre\n-e .\n",
        "requirements/base.txt": "y",
        "c.txt": "z<2",
    }
    one, other = (choose({**lists, "a.py": code, "pyproject.toml": f'{PACKAGE}version = "{code}"'}) for code in "12")
    assert one.steps[0] == other.steps[0]
    assert one.steps[0].files == {
        "requirements/test.txt": b"-r base.txt\n-c ../c.txt\nx==1 --hash=sha256:ab\n",
        "requirements/base.txt": b"y\n",
        "c.txt": b"z<2\n",
    }
    assert [way.access for way in one.steps[0].ways] == ["guarded", "online"]


@pytest.mark.parametrize(
    "line",
    [
        "x @ https://a.example/x.whl",
        "git+https://a.example/x",
        "-i https://a.example",
        "--no-binary x",
        "-f wheels",
        "wheels/x-1-py3-none-any.whl",
    ],
)
def test_what_does_not_come_by_name_from_the_users_index_is_never_guarded(line):
    step = choose({"requirements.txt": "-r more.txt", "more.txt": line, "wheels/x-1-py3-none-any.whl": ""}).steps[0]
    assert [way.access for way in step.ways] == ["online"]


def test_a_package_from_git_is_not_replaced_by_its_namesake():
    chosen = choose({"pyproject.toml": POETRY + 'dependencies.x = {git = "git@a.example:o/x.git", tag = "v1"}'})
    assert installs(chosen) == ["x @ git+ssh://git@a.example/o/x.git@v1"]


def test_what_the_checks_call_is_installed_at_the_projects_version():
    files = {"pyproject.toml": EXTRAS + 'lint = ["mypy<1.5"]\ncli = ["c"]', "pytest.ini": "[pytest]\naddopts = --cov=a"}
    assert installs(choose(files, "pytest -q\nmypy ."))[0] == "mypy<1.5 pytest-cov"
    assert installs(choose(files, "uv run --extra cli --with w pytest"))[0] == "c w pytest-cov"
    assert (
        installs(choose(files, repairs=[Repair("extra", "cli"), Repair("package", "mypy")]))[0]
        == "c pytest-cov mypy<1.5"
    )


def test_a_requirement_stays_one_argument_and_is_never_an_option():
    lines = ["x; echo $(y)", "--pre", "--python=./evil", "y; platform_machine != '`z`'", 5]
    chosen = choose({"pyproject.toml": PACKAGE + tomli_w.dumps({"dependency-groups": {"test": lines}})})
    assert shlex.split(chosen.steps[0].command)[3:] == ['y; platform_machine != "`z`"', "pytest"]


@pytest.mark.parametrize(
    ("entry", "line"),
    [
        ("^0.2.1", "x>=0.2.1,==0.2.*"),
        ("~1.2.3", "x>=1.2.3,==1.2.*"),
        ("1.2", "x==1.2"),
        (">=1, <3", "x>=1,<3"),
        ("*", "x"),
        ("^1 || ^2", "x"),
        ({"version": "1", "python": "<3.11", "extras": ["y"]}, "x[y]==1; (python_version < '3.11')"),
    ],
)
def test_poetrys_constraints(entry, line):
    assert from_table("x", Parsed(entry)) == [line]


def test_compiled_code_gets_a_compiler_and_a_build_unless_the_backend_is_another():
    files = {"setup.py": "setup(ext_modules=[Extension('a', ['a.c'])])", "a.c": ""}
    chosen = choose(files)
    assert (chosen.image, installs(chosen)[0]) == ("build", "setuptools>=40.8.0")
    assert chosen.build.endswith("build_ext --inplace --force")
    flit = choose(
        {**files, "pyproject.toml": PACKAGE.replace("[project]", 'build-backend = "flit_core.buildapi"\n[project]')}
    )
    assert (flit.image, flit.build) == (None, None)


def test_an_image_of_the_users_keeps_its_packages_if_its_python_fits():
    kept = choose({"requirements.txt": "x"}, own_image=True)
    assert (kept.toolchains, installs(kept)) == (["uv"], ["--python $(command -v python3) -r requirements.txt"])
    assert choose({"requirements.txt": "x"}, own_image=True, python=None).toolchains == ["python=3.11"]


@pytest.mark.parametrize(
    ("required", "files", "toolchain"),
    [
        (">=3.8", {}, "=3.11"),
        (">=3.12", {}, "=3.12"),
        ("<3.10", {}, "=3.9"),
        ("==3.12", {}, "=3.12"),
        (">=3.11.4", {}, ">=3.11.4,<=3.11.29"),
        ("==3.10.4", {}, ">=3.10.4,<=3.10.4"),
        ("nonsense", {}, "=3.11"),
        (">=3.8", {".python-version": "# ours\r\n3.13.1\r\n"}, "=3.13"),
        (">=3.8", {".python-version": "3.11.7"}, "=3.11"),
        (">=3.8", {".python-version": "my-env"}, "=3.11"),
        (">=3.12", {".python-version": "3.9"}, "=3.12"),
        (">=3.6", {"requirements-test.txt": "pytest==5.4.3"}, "=3.9"),
        (">=3.6", {"requirements-test.txt": "pytest>=5"}, "=3.11"),
        (">=3.10", {"requirements-test.txt": "pytest<6"}, "=3.11"),
        ("", {".tool-versions": "nodejs 20\npython 3.10.2 3.9.1\n"}, "=3.10"),
    ],
)
def test_which_python(required, files, toolchain):
    chosen = choose({"pyproject.toml": f'{PACKAGE}requires-python = "{required}"', **files})
    assert chosen.toolchains == [f"python{toolchain}"]


def test_a_python_that_cannot_be_had_is_named():
    with pytest.raises(SetupError, match=r"<3.*--toolchain"):
        choose({"setup.py": "setup(python_requires='<3')"})


def needs_of(old, new):
    found = new_needs(project_of(old), project_of({**old, **new}), Request())
    return found[0] if found else None


def test_what_a_patch_adds_is_installed_from_a_list_and_from_wheels_alone():
    old = {"pyproject.toml": PACKAGE + 'dependencies = ["x", "gone"]', "a.py": ""}
    assert needs_of(old, {"pyproject.toml": PACKAGE + 'dependencies = ["gone", "x"]\nversion = "2"'}) is None
    needs = needs_of(old, {"pyproject.toml": PACKAGE + 'dependencies = ["x>=2"]\noptional-dependencies.cli = ["c"]'})
    assert (needs.added, needs.refused, needs.step.files) == ({"pyproject.toml": ["x>=2", "c"]}, [], {})
    assert {"--no-build", "gone"} <= set(needs.step.command.split())
    assert ["x>=2", "pytest", "c"] in [text.split() for text in needs.step.extra_files.values()]


def test_only_what_the_code_itself_needs_here_is_required():
    old = {"pyproject.toml": PACKAGE + 'dependencies = ["x >= 1", "y"]'}
    new = 'dependencies = ["x>=1", "y>=2", "z; python_version < \'3\'"]\noptional-dependencies.test = ["t"]'
    assert needs_of(old, {"pyproject.toml": PACKAGE + new}).required == ["y>=2"]


@pytest.mark.parametrize("line", ["x @ https://a.example/x.whl", "git+https://a.example/x", "./x-1-py3-none-any.whl"])
def test_a_patch_cannot_add_what_is_not_in_the_index(line):
    assert needs_of({"requirements.txt": "y"}, {"requirements.txt": line, "x-1-py3-none-any.whl": ""}).refused


def test_a_patch_cannot_name_an_index_and_the_projects_own_is_kept():
    listed = "-i https://a.example\n--no-binary :all:\n"
    assert needs_of({"requirements.txt": "y"}, {"requirements.txt": f"{listed}x"}).refused == ["https://a.example"]
    needs = needs_of({"requirements.txt": f"{listed}y"}, {"requirements.txt": f"{listed}x"})
    assert (needs.refused, "--index=https://a.example" in needs.step.command) == ([], True)
    assert "no-binary" not in str(needs.step)


def test_a_pin_that_moves_in_a_file_of_constraints_is_a_change():
    needs = needs_of({"requirements.txt": "-c c.txt\nx", "c.txt": "x==1"}, {"c.txt": "x==2"})
    assert (needs.added, needs.step.extra_files[PINS]) == ({"c.txt": ["x==2"]}, "x==2\n")


keys = st.sampled_from(
    [
        "project",
        "tool",
        "poetry",
        "uv",
        "pdm",
        "hatch",
        "tox",
        "envs",
        "env_run_base",
        "dependencies",
        "optional-dependencies",
        "dependency-groups",
        "test",
        "dev",
        "group",
        "sources",
        "workspace",
        "members",
        "path",
        "git",
        "version",
        "python",
        "extras",
        "name",
        "requires-python",
        "package",
        "commands",
        "deps",
        "scripts",
    ]
)
words = st.sampled_from(["x", "x>=1", "-r x", "-e .", ".", "^", "pytest {", "a[test]", "file:", "*", "", "é @ é"])
shapes = st.recursive(
    words | st.integers(0, 1) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner),
    max_leaves=30,
)


@given(shape=st.dictionaries(keys, shapes))
def test_any_shape_of_settings_gives_a_plan_or_a_clear_error(shape):
    names = ("pyproject.toml", "Pipfile", "uv.lock", "tox.toml", "hatch.toml")
    files = {**dict.fromkeys(names, tomli_w.dumps(shape)), "requirements.txt": "x", "test_a.py": ""}
    assert "pytest" in find_checks(project_of(files))[0].command
    try:
        assert choose(files).steps[0].command.startswith("uv pip install ")
    except SetupError as error:
        assert "--" in str(error)  # noqa: PT017
