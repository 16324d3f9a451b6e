"""Python. `steps` installs a project, `command` finds its tests, and `judging` reads a patch's code."""

import importlib
import posixpath
import re
import sys
from collections.abc import Callable, Collection
from typing import Any

from loopbox.images.ecosystems.base import Ecosystem, Keys, Reach, words
from loopbox.images.ecosystems.project import Project

from . import environment
from .judging.outline import outline, with_doctests_of
from .judging.signs import signs
from .judging.statements import statements
from .judging.tests import assertion_helpers, imports_beside, same_code

_BY_TAG = re.compile(
    r"(?i)setuptools.scm|use_scm_version|hatch.vcs|version(eer|ingit)|dynamic.versioning|.scm.|pbr|git.version"
)
_HAS_A_TEST = rb"(?m)^[ \t]*((async )?def test|(from|import) (pytest|unittest)|self\.assert)|^assert"
_RUNNER_MODULES = words(
    """pytest _pytest pluggy iniconfig py packaging pygments tomli attr exceptiongroup xdist execnet coverage hypothesis
    tox nox nose2"""
)


def _later(module: str, name: str) -> Callable[..., Any]:
    """A function whose module is imported at its first call. Most runs set nothing up, and should start quickly."""
    return lambda *arguments: getattr(importlib.import_module(f".{module}", __name__), name)(*arguments)


def _versioned_by_tag(project: Project) -> bool:
    manifests = project.matching(r"([^/]+/){0,2}(pyproject\.toml|setup\.py|setup\.cfg)")[:50]
    return any(_BY_TAG.search(project.text(path)) for path in manifests)


def _judging_tools(reach: Reach) -> list[str]:
    return sorted({"pytest", "tox", "coverage", *reach.programs})


def _pyproject_keys(reach: Reach) -> Keys:
    tools = [("tool", tool) for tool in _judging_tools(reach) if tool not in ("poetry", "uv")]
    return [*tools, ("project", "entry-points", "pytest11")]


def _ini_keys(reach: Reach) -> Keys:
    return [(word,) for word in (*_judging_tools(reach), "testenv", "default")]


def _stands_in(path: str, is_link: bool, files: Collection[str], reach: Reach) -> bool:
    """A module at the top of the import path that is named like the runner, its dependency or a standard module."""
    folder, name = posixpath.split(path)
    module, _, ending = name.partition(".")
    if ending.rpartition(".")[2] not in ("py", "so") and not is_link:
        return False
    if module in ("__init__", "__main__"):
        folder, module = posixpath.split(folder)
    if any(posixpath.join(folder, module + ending) in files for ending in (".py", "/__init__.py")):
        return False  # the project's own module, turned into a package or back
    usual = folder in ("src", "lib") and f"{folder}/__init__.py" not in files
    on_path = usual or (folder or ".") in {".", *reach.folders}
    runner = module in _RUNNER_MODULES or module.startswith("pytest_") or module in reach.programs
    return on_path and (runner or module in sys.stdlib_module_names)


PYTHON = Ecosystem(
    name="Python",
    detect=_later("steps", "detect"),
    manifests=("pyproject.toml", "setup.py", "setup.cfg", "a Pipfile", "requirements files"),
    programs=r"python[\d.]*|py\.?test|tox|nox|uv|poetry|pdm|pipenv|mypy|ruff|flake8|pylint|coverage",
    find_check=_later("command", "find_check"),
    toolchains=(environment.UV, environment.PYTHON),
    setup_variables=environment.SETUP_VARIABLES,
    setup_files={environment.PINS: _later("steps", "pins_of"), environment.OVERRIDES: _later("steps", "overrides_of")},
    versioned_by_tag=_versioned_by_tag,
    lacks={
        r"No module named '?([\w.]*\w)": "module",
        r"No package metadata was found for ([\w.-]+)": "module",
        r"fixture '(\w+)' not found": "option",
        r"'(\w+)' not found in `markers`": "option",
        r"Unknown (?:config option: |pytest\.mark\.)(\w+)": "option",
        r"Missing required plugins: ([\w.-]+)": "module",
        r"async def functions are not natively supported(?s:.{0,300}?)pytest-(asyncio)": "option",
    },
    repair=_later("repair", "repair"),
    new_needs=_later("changes", "new_needs"),
    caches=words(
        """__pycache__/ *.py[co] .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ .nox/ .coverage
        .ipynb_checkpoints/"""
    ),
    installed=words(".venv/ *.egg-info/ .eggs/"),
    cache_marks=("pyvenv.cfg",),
    tests_only_with={"*_test.py": _HAS_A_TEST},
    runner_files=words(
        """conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.toml noxfile.py .coveragerc unittest.cfg
        nose2.cfg sitecustomize.* sitecustomize/ usercustomize.* usercustomize/ /*.pth *.pyc entry_points.txt
        site-packages/ pyvenv.cfg"""
    ),
    program_files={
        "tox": ("tox.ini",),
        "ruff": ("ruff.toml", ".ruff.toml"),
        "mypy": ("mypy.ini", ".mypy.ini"),
        "flake8": (".flake8",),
        "pylint": ("pylintrc", ".pylintrc"),
        "pyright": ("pyrightconfig.json",),
    },
    shared_files={"pyproject.toml": _pyproject_keys, "setup.cfg": _ini_keys, "tox.ini": _ini_keys},
    stands_in=_stands_in,
    outline=outline,
    statements=statements,
    with_tests_of=with_doctests_of,
    inline_runners=("doctest", "xdoctest"),
    interpreters=r"(python|pypy)[\d.]*",
    launchers={"(uv|poetry|pipenv|pdm|hatch|conda) run": "", "coverage run": "python", r"\$[{(]?PY\S*": "python"},
    module_files=(".py", "/__main__.py"),
    search_path="PYTHONPATH",
    dependency_files=words(
        """pyproject.toml setup.py setup.cfg requirements*.txt requirements*.in *[-_]requirements.txt
        **/requirements/*.txt **/requirements/*.in constraints*.txt Pipfile environment.y*ml pylock*.toml"""
    ),
    build_files=words("MANIFEST.in tox.ini noxfile.py hatch_build.py pip.conf uv.toml"),
    compiled=words("*.pyx *.pxd *.pxi"),
    interpreted=("*.py",),
    sources=("*.py",),
    signs=signs,
    same_code=same_code,
    assertion_helpers=assertion_helpers,
    imports_beside=imports_beside,
)
