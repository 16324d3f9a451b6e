"""Python, with pip.

The project itself is installed last and editable, so what runs is the workspace's code, whatever else pulled in a
copy. A build needs neither network nor root.
"""

import posixpath
import re
import shlex
import sys
from collections.abc import Collection, Iterator

from .base import Ecosystem, Keys, Reach, Setup, words
from .project import Parsed, Project
from .python_requirements import FOR_DEVELOPMENT, FOR_TESTS, Needs, find_needs, poetry_requirements, tox_needs
from .python_signs import signs
from .python_source import outline, with_doctests_of
from .python_statements import statements
from .python_tests import assertion_helpers, imports_beside, same_code

_COMPILES = re.compile(r"\b(\w*Extension\(|ext_modules|cffi_modules|cythonize)")
_OTHER_COMPILERS = ("scikit_build_core", "maturin")
_TOOLS = ("pytest", "mypy", "ruff", "flake8", "pylint", "black", "coverage")
_PLUGINS = {"--cov": "pytest-cov", "--numprocesses": "pytest-xdist", "--timeout": "pytest-timeout"}
# An optional extension may fail to compile without failing the build, so the old one must go first.
_REMOVE_EXTENSIONS = (
    r"find . \( -name '*.cpython-*.so' -o -name '*.abi3.so' \) ! -path '*/site-packages/*' "
    """-exec sh -c 'git ls-files --error-unmatch "$0" >/dev/null 2>&1 || rm "$0"' {} \\;"""
)
_RUNNER_MODULES = words(
    """pytest _pytest pluggy iniconfig py packaging pygments tomli attr exceptiongroup xdist execnet coverage hypothesis
    tox nox nose2"""
)


def _detect(project: Project, checks: str) -> Setup | None:
    pyproject = project.toml("pyproject.toml")
    package = _package_file(project, pyproject)
    needs = _needs(project, pyproject, package)
    if not (package or needs or pyproject["project"]):
        return None
    build, build_requires, note = _build(project, pyproject) if package else (None, [], "")
    # Upgraded first and apart, so that the image's old copies do not stay and the project's own pins still win.
    first = [*build_requires, *_tools(project, pyproject, checks)]
    steps = [["--upgrade", *first]] if first else []
    steps += [["-r", path] for path in needs.files]
    if package:
        isolation = "--no-build-isolation" if _backend(pyproject) == "mesonpy" else "--use-pep517"
        steps.append([isolation, "-e", f".[{','.join(needs.extras)}]" if needs.extras else ".", *needs.requirements])
    elif needs.requirements:
        steps.append(["--", *needs.requirements])
    setup = " && ".join(f"python3 -m pip install {shlex.join(step)}" for step in steps) or "true"
    sources = dict.fromkeys([package, *needs.sources] if package else needs.sources or ["pyproject.toml"])
    return Setup(setup, build, ", ".join(sources) + note, "build" if note else None)


def _package_file(project: Project, pyproject: Parsed) -> str | None:
    """The file that makes it a package. An application may list its dependencies and be none."""
    tool = pyproject["tool"]
    if False in (tool["poetry"]["package-mode"].value, tool["uv"]["package"].value):
        return None
    described = pyproject["project"] or tool["poetry"] or tool["flit"] or project.ini("setup.cfg")["metadata"]
    if described and (pyproject["build-system"] or tool["setuptools"] or (pyproject["project"] and project.has("src"))):
        return "pyproject.toml"
    return "setup.py" if project.has("setup.py") else None


def _needs(project: Project, pyproject: Parsed, package: str | None) -> Needs:
    needs = Needs.of_files(project, ["requirements.txt"]) or Needs.of_files(project, ["requirements/base.txt"])
    if not package:
        listed = pyproject["project"]["dependencies"].texts
        needs += Needs.listed(
            "pyproject.toml", listed + poetry_requirements(pyproject["tool"]["poetry"]["dependencies"])
        )
    # What is meant for development often holds much else, so it is the last resort.
    return needs + (
        find_needs(project, pyproject, FOR_TESTS, installed=bool(package))
        or tox_needs(project, pyproject)
        or find_needs(project, pyproject, FOR_DEVELOPMENT, installed=bool(package))
    )


def _tools(project: Project, pyproject: Parsed, checks: str) -> Iterator[str]:
    """What the checks call, which projects often leave unlisted."""
    settings = pyproject["tool"]["pytest"]
    options = [
        *(settings["addopts"], settings["ini_options"]["addopts"], project.ini("setup.cfg")["tool:pytest"]["addopts"]),
        *(project.ini(name)["pytest"]["addopts"] for name in ("pytest.ini", "tox.ini")),
    ]
    given = re.findall(r"[\w./-]+", " ".join([checks, *(str(option.value) for option in options)]))
    named = [tool for tool in _TOOLS if tool in re.findall(r"[\w./-]+", checks)]
    if "pytest" in named or (not named and (settings or any(map(project.has, ("pytest.ini", "tests/conftest.py"))))):
        named += ["pytest", *(plugin for option, plugin in _PLUGINS.items() if option in given)]
    yield from dict.fromkeys(named)


def _backend(pyproject: Parsed) -> str:
    return re.split(r"[.:]", pyproject["build-system"]["build-backend"].text)[0]


def _build(project: Project, pyproject: Parsed) -> tuple[str | None, list[str], str]:
    """The build command, what must be installed for it, and a note if there is compiled code."""
    requires = [item for item in pyproject["build-system"]["requires"].texts if not item.startswith("-")]
    if _backend(pyproject) == "mesonpy":
        return "ninja -C build/cp3*", [*requires, "ninja"], "; compiled code, rebuilt before the checks"
    if _backend(pyproject) in _OTHER_COMPILERS:
        return None, [], "; compiled code, which is not rebuilt unless you give --build"
    if _COMPILES.search(project.text("setup.py")) or pyproject["tool"]["setuptools"]["ext-modules"]:
        script = "setup.py" if project.has("setup.py") else "-c 'import setuptools; setuptools.setup()'"
        build = f"{_REMOVE_EXTENSIONS} && python3 {script} -q build_ext --inplace --force"
        return build, requires or ["setuptools"], "; compiled code, rebuilt before the checks"
    return None, [], ""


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
    detect=_detect,
    manifests=("pyproject.toml", "setup.py", "setup.cfg", "requirements files"),
    programs=r"python[\d.]*|py\.?test|tox|nox|mypy|ruff|flake8|pylint|coverage",
    usual_check="python -m pytest",
    # /tmp is no part of the image.
    setup_variables={"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_NO_INPUT": "1", "PIP_CACHE_DIR": "/tmp/pip-cache"},
    missing_module=r"No module named '?([\w.]+)",
    caches=words(
        """__pycache__/ *.py[co] .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ .nox/ .coverage
        .ipynb_checkpoints/"""
    ),
    installed=words(".venv/ *.egg-info/ .eggs/"),
    cache_marks=("pyvenv.cfg",),
    tests_only_with={"*_test.py": rb"(?m)^\s*((async )?def test|(from|import) (pytest|unittest)|self\.assert)|^assert"},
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
