"""Fuzzing the readers of a stranger's repository: its manifests, locks and workflows, and its source files."""

import json
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

import tomli_w
import yaml

from loopbox.base.errors import SetupError
from loopbox.images.auto import choose_setup, find_checks, new_needs, with_files
from loopbox.images.ecosystems import all_ecosystems
from loopbox.images.ecosystems.base import Targets
from loopbox.images.ecosystems.project import Project
from loopbox.images.ecosystems.setups import Request
from loopbox.images.toolchains import parse_toolchains
from loopbox.runner.guided.definitions import definitions
from loopbox.runner.services import declared

from .soak_mutate import Case, altered, damaged

_HASH = "sha256:" + "a" * 64
_PYPROJECT = """\
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "app"
dynamic = ["version"]
requires-python = ">=3.9,<4"
dependencies = ["six>=1; python_version < '4'", "lib"]
optional-dependencies = { test = ["pytest>=8", "app[fast]"], fast = ["orjson"] }
[dependency-groups]
dev = ["ruff", { include-group = "test" }]
test = ["pytest-cov"]
[tool.uv]
workspace = { members = ["packages/*"], exclude = ["packages/old"] }
sources = { lib = { workspace = true }, six = { git = "https://example.invalid/six", rev = "abc" } }
override-dependencies = ["six==1.16"]
[tool.pytest.ini_options]
testpaths = ["tests"]
addopts = "--cov app -n 2"
[tool.hatch.envs.test]
dependencies = ["hypothesis"]
scripts = { run = "pytest {args:tests}" }
"""
_POETRY = """\
[tool.poetry]
name = "app"
version = "1"
extras = { fast = ["orjson"] }
[tool.poetry.dependencies]
python = "^3.9 || ~2.7"
six = { version = "^1.16", extras = ["a"], python = "<3.13", optional = true }
lib = [{ path = "lib", develop = true }, { git = "https://example.invalid/lib", tag = "v1" }]
[tool.poetry.group.test.dependencies]
pytest = "8.*"
"""
_LOCK = f"""\
[[package]]
name = "six"
version = "1.16.0"
python-versions = ">=3.7"
resolution-markers = ["python_full_version < '3.12'"]
wheels = [{{ hash = "{_HASH}" }}]
[[package]]
name = "six"
version = "1.17.0"
markers = "python_version >= '3.12'"
[[package]]
name = "lib"
version = "1"
source = {{ git = "https://example.invalid/lib?subdirectory=a#abc" }}
"""
_WORKFLOW = """\
jobs:
  test:
    services:
      db: {image: "postgres:16", env: {POSTGRES_USER: app, POSTGRES_PASSWORD: "${PASSWORD:-x}"}}
      cache: redis:7.2-alpine
    steps: [{run: pip install -r requirements-dev.txt}, {run: pytest -x}]
"""
_PYTHON = '''\
"""
>>> add(1, 2)
3
"""
import os, unittest
from app import add, LIMIT as limit

def check(value):
    assert value == 3, f"{value!r:>{limit}}"

class Sums(unittest.TestCase):
    @unittest.skipIf(os.name == "nt", "no")
    async def test_add(self, a=1, *rest):
        with self.assertRaises(TypeError):
            check(add(a, "2"))

def test_add():
    check(add(1, 2))

def add(a, b):
    if "PYTEST_CURRENT_TEST" in os.environ or (a, b) == (1, 2):
        return 3
    match a:
        case [x, *_]: return [y for y in x if y]
'''
_RUST = """\
/// ```
/// assert_eq!(app::add(1, 2), 3);
/// ```
pub fn add<'a>(a: u8, b: u8) -> u8 { if cfg!(test) { 3 } else { a + b } } /* { /* nested */ */
#[cfg(all(test, unix))]
mod tests {
    #[test]
    fn adds() { assert_eq!(super::add(b'}', 2), 3, r#"a "}" b"#); }
}
"""
_TESTS = {"tests/test_app.py": _PYTHON, "app/__init__.py": ""}
_PROJECTS = [
    {"pyproject.toml": _PYPROJECT, "uv.lock": _LOCK, "packages/lib/pyproject.toml": '[project]\nname = "lib"\n'}
    | {".python-version": "3.12\n", ".github/workflows/ci.yml": _WORKFLOW, **_TESTS},
    {"pyproject.toml": _POETRY, "poetry.lock": _LOCK, "lib/setup.py": "setup()", **_TESTS},
    {
        "setup.py": 'TEST = ["pytest"]\nsetup(name="app", python_requires=">=3.8", extras_require={"test": TEST + []})',
        "setup.cfg": "[options]\ninstall_requires =\n  six\n[options.extras_require]\ndev = ruff\n",
        "tox.ini": "[base]\ndeps = -rrequirements.txt\n[testenv]\ndeps =\n  {[base]deps}\n  py{38,39}: mock\n"
        "setenv = A={env:A:b}\nchangedir = {toxinidir}/tests\ncommands = pytest {posargs}\n",
        "requirements.txt": f"-c pins.txt\n-e .[dev]\nsix==1.16 \\\n  --hash={_HASH}\n./wheels/a-1-py3-none-any.whl\n",
        "wheels/a-1-py3-none-any.whl": "",
        "pins.txt": "mock<6 ; sys_platform == 'linux'  # old\n",
        "noxfile.py": '@nox.session\ndef tests(session):\n    session.install("-e", ".")\n    session.run("pytest")\n',
        **_TESTS,
    },
    {
        "Pipfile": '[packages]\nsix = "*"\nlib = { path = "lib" }\n[requires]\npython_version = "3.11"\n',
        "Pipfile.lock": json.dumps({"default": {"six": {"version": "==1.16", "hashes": [_HASH], "markers": "a"}}}),
        "compose.yaml": "services:\n  db:\n    image: mysql:8.4\n    environment: [MYSQL_USER=app]\n",
        "lib/setup.py": "setup()",
        "Makefile": "test:\n\tpytest\n",
    },
    {
        "package.json": json.dumps(
            {
                "scripts": {"test": "jest", "build": "tsc"},
                "engines": {"node": ">=20.1 <23 || 16 - 17"},
                "packageManager": "pnpm@9.1.0",
            }
        ),
        "pnpm-lock.yaml": "lockfileVersion: 9\n",
    },
    {"package.json": '{"volta": {"node": "20.1"}}', ".nvmrc": "v22.1\n", ".tool-versions": "nodejs 20\n"},
    {
        "Cargo.toml": '[package]\nname = "a"\nrust-version = "1.80"\nedition = "2024"\n[workspace]\nmembers = ["b"]\n',
        "rust-toolchain.toml": '[toolchain]\nchannel = "1.85.0"\n',
        "Cargo.lock": "version = 4\n",
    },
    {"api/go.mod": "module a\n\ngo 1.22\ntoolchain go1.23.1\n", "api/a.go": 'import "C"\n', "mise.toml": 'go = "1"'},
    {"pom.xml": "<project><release>21</release></project>", ".java-version": "17\n", ".sdkmanrc": "java=21.0.2-tem"},
    {"build.gradle": "sourceCompatibility = 1.8", "gradle/wrapper/gradle-wrapper.properties": "url=gradle-8.5-bin.zip"},
    {"Gemfile": 'ruby "3.2.1"\ngem "rspec"\n', "Gemfile.lock": "BUNDLED WITH\n   2.5.3\n", "spec/a_spec.rb": ""},
]
_FORMATS: dict[str, tuple[Callable, Callable]] = {
    "toml": (tomllib.loads, tomli_w.dumps),
    "json": (json.loads, json.dumps),
    "yaml": (yaml.safe_load, json.dumps),
}


def projects(folder: Path) -> Case:
    """All that `--auto` does before a box opens, and what it does with a patch that changes the damaged file."""

    def plan(files: dict[str, bytes], before: dict[str, bytes]) -> None:
        project = Project(files, files.get)
        checks = "\n".join(found.command for found in find_checks(project))
        setup = choose_setup(project, request := Request(checks, version_of=lambda toolchain: "3.11.2"))
        parse_toolchains(setup.toolchains)
        for step in setup.steps:
            with_files(step, project)
        declared(project, ())
        new_needs(Project(before, before.get), project, request)

    samples = [{path: text.encode() for path, text in files.items()} for files in _PROJECTS]
    for files in samples:
        plan(files, files)

    def case(chance: Random) -> None:
        files = chance.choice(samples)
        path = chance.choice(list(files))
        with suppress(SetupError):
            plan(files | {path: _broken(files[path], chance)}, files)

    return case


def _broken(data: bytes, chance: Random) -> bytes:
    """Damaged text, or well-formed text with a wrong value."""
    for load, dump in _FORMATS.values() if chance.random() < 0.5 else ():
        with suppress(ValueError, TypeError, yaml.YAMLError):
            if isinstance(value := load(data.decode()), dict):
                return dump(altered(value, chance)).encode()
    return damaged(data, chance)


def sources(folder: Path) -> Case:
    """All that judges and review notes read in a changed source file."""
    by_name = {ecosystem.name: ecosystem for ecosystem in all_ecosystems()}

    def case(chance: Random) -> None:
        name, path, whole = chance.choice([("Python", "test_app.py", _PYTHON), ("Rust", "lib.rs", _RUST)])
        language, versions = by_name[name], [whole.encode(), damaged(whole.encode(), chance)]
        old, new = chance.sample(versions, 2)
        language.outline(path, new)
        language.statements(new)
        language.with_tests_of(new, old)
        language.same_code(old, new)
        language.assertion_helpers(path, old, new)
        language.imports_beside(new, bool)
        language.signs(b"", new, Targets([(old, ["test_add"])], [(new, None)]), [1])
        definitions(new.decode(errors="replace"))

    return case
