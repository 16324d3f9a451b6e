import pytest

from loopbox.images.ecosystems.setups import Lack, Repair
from loopbox.images.lacks import hints_in, lacks_in, remedy_for, repairs_for
from tests.images.ecosystems.made_up import PACKAGE, project_of

PROJECT = project_of(
    {
        "pyproject.toml": PACKAGE
        + '[project.optional-dependencies]\ncli = ["click", "rich"]\nall = ["click", "PyYAML", "torch"]',
        "tox.ini": "[testenv:py27]\ndeps = pytest-randomly",
        "src/mock.py": "",
    }
)


@pytest.mark.parametrize(
    ("output", "lack", "remedy"),
    [
        ("E   ModuleNotFoundError: No module named 'yaml'", Lack("module", "yaml"), "--setup auto"),
        ("/usr/bin/python: No module named mypy", Lack("module", "mypy"), "--setup auto"),
        ("Error: Cannot find module '@scope/x'", Lack("module", "@scope/x"), "--setup auto"),
        ("sh: 1: jest: not found", Lack("program", "jest"), "--setup auto"),
        ("sh: 1: less: not found", Lack("program", "less"), "apt-get install -y less"),
        ("bash: line 1: npm: command not found", Lack("program", "npm"), "--image node"),
        ("make: cc: No such file or directory", Lack("program", "cc"), "--image build"),
        ("pytest: error: unrecognized arguments: --cov=a", Lack("option", "--cov"), "--setup auto"),
    ],
)
def test_advice(output, lack, remedy):
    assert lacks_in(output) == [lack]
    assert remedy in remedy_for(lack)
    assert "--setup auto" not in remedy_for(lack, tried_auto=True)
    assert "--engine docker" in remedy_for(lack, on_host=True)


@pytest.mark.parametrize(
    "output", ["assert 1 == 2", "Cannot find module './sum'", "KeyError: not found", "ERROR: not found: a.py::b"]
)
def test_an_ordinary_failure_lacks_nothing(output):
    assert lacks_in(output) == []


@pytest.mark.parametrize(
    ("output", "repair"),
    [
        ("No module named 'click.core'", ("extra", "cli")),
        ("No module named 'yaml'", ("package", "pyyaml")),
        ("unrecognized arguments: --randomly-seed=1", ("package", "pytest-randomly")),
        ("fixture 'mocker' not found", ("package", "pytest-mock")),
        ("No module named 'pkg_resources'", ("package", "setuptools<81")),
        ("/bin/sh: 1: less: not found", ("system", "less")),
        ("a.c:1:10: fatal error: ffi.h: No such file or directory", ("system", "libffi-dev")),
        ("error: command 'gcc' failed: No such file or directory", ("image", "build")),
        ("Exception: you need a C compiler to build uWSGI", ("image", "build")),
        ("configure: error: no acceptable C compiler found in $PATH", ("image", "build")),
        ("sh: 1: redis-server: not found", ("system", "redis-server")),
        ("No module named 'requests'", None),
        ("No module named 'PIL'", None),
        ("No module named 'mock.inner'", None),
        ("sh: 1: evil: not found", None),
    ],
)
def test_only_what_is_declared_or_in_a_table_is_installed(output, repair):
    assert list(repairs_for(PROJECT, lacks_in(output), output)) == ([Repair(*repair)] if repair else [])


@pytest.mark.parametrize(
    ("reason", "repair"),
    [
        ("Skipped: requires rich", ("package", "rich")),
        ("Skipped: PyYAML is not installed", ("package", "pyyaml")),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'dot'", ("system", "graphviz")),
        ("Skipped: needs torch", None),
        ("Skipped: requires Python 3.12 or less", None),
        ("Skipped: file not found", None),
    ],
)
def test_the_reason_for_a_skip(reason, repair):
    assert list(repairs_for(PROJECT, hints_in([reason]))) == ([Repair(*repair)] if repair else [])
