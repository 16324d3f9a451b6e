"""The set-up and build of a Python project.

The project itself is installed last and editable, so what runs is the workspace's code, whatever else pulled in a
copy. A build needs neither network nor root.
"""

import re
import shlex
from collections.abc import Iterator

from .project import Chosen, Parsed, Project
from .python_requirements import FOR_DEVELOPMENT, FOR_TESTS, Needs, find_needs, poetry_requirements, tox_needs

_COMPILES = re.compile(r"\b(\w*Extension\(|ext_modules|cffi_modules|cythonize)")
_OTHER_COMPILERS = ("scikit_build_core", "maturin")
_TOOLS = ("pytest", "mypy", "ruff", "flake8", "pylint", "black", "coverage")
_PLUGINS = {"--cov": "pytest-cov", "--numprocesses": "pytest-xdist", "--timeout": "pytest-timeout"}
# An optional extension may fail to compile without failing the build, so the old one must go first.
_REMOVE_EXTENSIONS = (
    r"find . \( -name '*.cpython-*.so' -o -name '*.abi3.so' \) ! -path '*/site-packages/*' "
    """-exec sh -c 'git ls-files --error-unmatch "$0" >/dev/null 2>&1 || rm "$0"' {} \\;"""
)


def choose_for_python(project: Project, checks: str) -> Chosen | None:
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
    return Chosen(setup, build, ", ".join(sources) + note, "build" if note else None)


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
    words = re.findall(r"[\w./-]+", " ".join([checks, *(str(option.value) for option in options)]))
    named = [tool for tool in _TOOLS if tool in re.findall(r"[\w./-]+", checks)]
    if "pytest" in named or (not named and (settings or any(map(project.has, ("pytest.ini", "tests/conftest.py"))))):
        named += ["pytest", *(plugin for option, plugin in _PLUGINS.items() if option in words)]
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
