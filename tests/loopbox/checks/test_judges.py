import json
import re
import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from loopbox.checks import judges
from loopbox.checks.programs import reach
from loopbox.checks.sections import restore
from loopbox.images.ecosystems import all_ecosystems
from tests.loopbox.checks.bench import PYPROJECT, Link, Project, as_checks

PACKAGE = {"version": "1", "scripts": {"test": "npm run unit", "unit": "node --test", "start": "node ."}}
FILES = {
    "pyproject.toml": PYPROJECT,
    "setup.cfg": "[metadata]\nname = a\n[tool:pytest]\naddopts = -q\n",
    "package.json": json.dumps(PACKAGE),
    "broken/pyproject.toml": "[project\n",
    "pkg/__init__.py": "",
    "pkg/ab_test.py": "def split(): ...\n",
    "pkg/sum_test.py": "def test_sum(): ...\n",
    "queue.py": "",
    "data/tests/a.txt": "",
}
JUDGES = """tests/a.bin pkg/tests/deep/a.json pkg/test_a.py pkg/sum_test.py a_test.go src/a.test.ts src/__tests__/a.js
    pkg/testdata/in src/ATest.java spec/a_spec.rb pkg/conftest.py Conftest.py .pytest.ini src/sitecustomize/__init__.py
    a.pth jest.config.mjs .npmrc .cargo/config.toml pytest.py _pytest/__init__.py src/pluggy.py unittest/__init__.py
    json.py pytest_cov.py bin/pytest""".split()  # noqa: SIM905
CODE = """latest.py contest/a.py attestation.go testimony.py pkg/testing.py pkg/ab_test.py pkg/json.py pkg/pytest.py
    queue.py src/Latest.java inspect.md models/net.pth Makefile ruff.toml calendar specs.md""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"), FILES)


def touched(project, files, *checks):
    found = judges.Judges(as_checks(checks or ["pytest"]), project.baseline).touched(project.patch(files))
    return {judge.path: judge.restored for judge in found}


def test_judges_are_told_from_code(project):
    assert set(touched(project, dict.fromkeys([*JUDGES, *CODE, "tests/a\nb"], "new"))) == {*JUDGES, "tests/a\nb"}


def test_a_tools_settings_judge_only_when_a_check_runs_it(project):
    files = {"ruff.toml": "", "pyproject.toml": PYPROJECT + "[tool.ruff]\nexclude = ['*']\n"}
    assert touched(project, files) == {}
    assert touched(project, files, "python -m ruff check") == {"ruff.toml": None, "pyproject.toml": None}


def test_what_stands_in_a_judges_place_is_undone_too(project):
    assert set(touched(project, {"data": Link("pkg"), "tests": Link("pkg")})) == {"data", "data/tests/a.txt", "tests"}


def test_only_the_runners_sections_are_undone(project):
    package = {
        "version": "2",
        "jest": {},
        "scripts": {"pretest": "x", "test": "npm run unit", "unit": "", "start": "y"},
    }
    files = {
        "pyproject.toml": 'tool.pytest.ini_options.addopts = "-k x"\n[project]\nname = "new"\n',
        "setup.cfg": "[metadata]\nname = b\n[tool:pytest] # c\naddopts = -q\n[not] a header\n  -k x\n",
        "package.json": json.dumps(package),
        "broken/pyproject.toml": "[project]\n",
    }
    found = touched(project, files, "pytest", "npm test")
    assert found.keys() == {"pyproject.toml", "setup.cfg", "package.json"}
    assert tomllib.loads(found["pyproject.toml"].decode()) == tomllib.loads(PYPROJECT) | {"project": {"name": "new"}}
    assert found["setup.cfg"] == b"[metadata]\nname = b\n[tool:pytest]\naddopts = -q\n"
    assert json.loads(found["package.json"]) == {"version": "2", "scripts": PACKAGE["scripts"] | {"start": "y"}}


@pytest.mark.parametrize(
    "content", [None, "[tool", "tool = 1", b"\xff", Link("other.toml"), "a." * 20_000 + "a=1"], ids=range(6)
)
def test_settings_that_are_gone_or_unreadable_come_back_whole(project, content):
    assert touched(project, {"pyproject.toml": content}) == {"pyproject.toml": None}


def test_a_comment_in_a_runners_section_is_no_change():
    new = "[pytest]\r\n# why\r\na = 1\r\n\r\n[other]\r\n"
    assert restore("a.ini", "[pytest]\na = 1\n", new, [("pytest",)]) is new


VALUES = st.recursive(
    st.text() | st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False) | st.datetimes(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(VALUES)
def test_restoring_toml_keeps_every_other_value(value):
    restored = restore("a.toml", "runner = 1", tomli_w.dumps({"runner": 2, "other": value}), [("runner",)])
    assert tomllib.loads(restored) == {"runner": 1, "other": value}


SCRIPTS = {
    "ci/run.sh": '. "$(dirname "$0")/lib.sh"\npython app.py | diff - want\npython ci/check_it.py\npython harness.py\n',
    "Makefile": "PY = python3\ntest: lint\n\t@$(PY) drive.py\nlint:\n\t./tool > out\nserve:\n\tpython app.py\n",
    "web/package.json": '{"scripts": {"test": "node unit.js", "start": "node app.js"}}',
}


@pytest.mark.parametrize(
    ("cmd", "scripts"),
    [
        ("pytest app.py && ruff check app.py && python -c 'import app' app.py", ""),
        ("A=1 timeout 5 env -i python3.11 -W error -u app.py data.py", "app.py"),
        ("cd sub && ./run arg; bash -euo pipefail ../b.sh", "sub/run b.sh"),
        ("sh -c 'node /workspace/a.js'", "a.js"),
        ("uv run coverage run -m pkg.cli", "pkg/cli.py pkg/cli/__main__.py"),
        ("sh ci/run.sh", "ci/run.sh ci/lib.sh lib.sh ci/check_it.py harness.py"),
        ("make -j 2 test", "Makefile makefile GNUmakefile drive.py"),
        ("cd web; npm run test", "web/unit.js"),
        ("bash <<END\nnpx tsx a.ts\nEND\ncat <<END\n./b\nEND", "a.ts"),
        (
            "python -m coverage run a.py; $PYTHON b.py; bundle exec ruby c.rb",
            "coverage.py coverage/__main__.py a.py b.py c.rb",
        ),
        ("echo 'open", ""),
    ],
)
def test_a_checks_own_programs(cmd, scripts):
    found = reach(as_checks([cmd]), lambda path: SCRIPTS.get(path, "").encode())
    assert found.scripts == set(scripts.split())


WORDS = "sh -c -m make -C npm cd . env coverage run ' ; | ( a.sh $"


@given(st.lists(st.sampled_from([*WORDS.split(), "\n"])))
def test_any_command_is_read_to_its_end(words):
    text = " ".join(["true;", *words])
    assert "true" in reach(as_checks([text]), lambda path: text.encode()).programs


def test_the_docs_list_the_judges_as_they_are():
    docs = (Path(__file__).parents[3] / "docs/reference.md").read_text()
    table = docs.partition("## Judges by name")[2].partition("\n## ")[0]
    rows = {row.split(" | ")[0][2:]: set(re.findall("`(.*?)`", row)) for row in re.findall(r"(?m)^\| .*`.*", table)}
    known = {each.name: (each.tests + each.runner_files, each.program_files) for each in all_ecosystems()}
    known["Any"] = (judges.TESTS, judges.PROGRAM_FILES)
    assert rows.keys() >= {"Any", "Python", "Node"}
    for name, listed in rows.items():
        globs, by_program = known[name]
        assert listed == {*globs, *by_program, *(glob for globs in by_program.values() for glob in globs)}, name


APP = {
    "app/main.py": "from app.spec.rules import limit\nfrom app.test import client\nfrom . import test_runner\n",
    "app/spec/rules.py": "def limit(x):\n    assert x\n    return x\n",
    "app/spec/schema.json": "{}",
    "app/test/client.py": "",
    "app/test_runner.py": "def run(): ...\n",
    "ab_test.py": "def split(users):\n    # no pytest here\n    assert users\n    return users[::2]\n",
    "base_test.py": "def check(a):\n    assert a\n",
    "test_ab.py": "from base_test import check\nfrom ab_test import split\ndef test_it():\n    check(split([1]))\n",
    "lib/spec/helper.rb": "",
    "lib/spec/a_spec.rb": "",
    "web/spec/sum.js": "describe('sum', () => {})\n",
    "web/test/setup.js": "",
    "spec/helper.py": "",
}
PRODUCT = """app/spec/rules.py app/spec/new.py app/spec/schema.json app/test/client.py app/test_runner.py ab_test.py
    workflows/tests.yaml .github/workflows/test_all.yml docs/test_plan.md""".split()  # noqa: SIM905


def test_product_is_no_judge_for_its_name_alone(tmp_path):
    tests = {*APP, "app/spec/test_new.py", "app/spec/tests/a.py", "data/test_1.yaml"} - {"app/main.py", *PRODUCT}
    assert set(touched(Project(tmp_path, APP), dict.fromkeys([*tests, *PRODUCT], "new"))) == tests


def test_a_file_that_a_check_names_as_tests_is_a_judge(project):
    files = dict.fromkeys(["README.md", "docs/use.rst", "NEWS.md", "tests.yaml"], "new")
    found = touched(project, files, "python -m doctest -v README.md docs/*.rst", "tavern tests.yaml")
    assert found.keys() == files.keys() - {"NEWS.md"}
