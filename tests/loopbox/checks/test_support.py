import json

import pytest

from loopbox.checks.judges import Judges
from loopbox.checks.review import review
from loopbox.checks.support import only_support
from tests.loopbox.checks.bench import BUGGY, FIX, PYTEST, Project, as_checks, edit
from tests.support.cli import loopbox

TESTS = """\
import json, pathlib
from pkg import limits
from pkg.testing import assert_close
from stats import median

CASES = json.load(open("cases.json"))

def test_cases():
    for values, want in CASES:
        assert median(values) == want
    for path in pathlib.Path("samples").glob("*.json"):
        assert median(json.loads(path.read_text())) == 2
"""
MORE = """
def test_close():
    assert_close(median([2, 3]), 2.5)

def test_state():
    assert open("state.txt").read() == "good"

def test_units():
    assert json.load(open("units.json")) == limits.units()

def test_age():
    limits.check_age(median([1]))
"""
HELPER = "TOLERANCE = 0.01\ndef assert_close(a, b):\n    assert abs(a - b) < TOLERANCE\n"
LIMITS = "def check_age(age):\n    assert age > 1\ndef units():\n    return open('units.json')\n"
FILES = {
    "stats.py": BUGGY,
    "pkg/__init__.py": "",
    "pkg/testing.py": HELPER,
    "pkg/limits.py": LIMITS,
    "tests/test_stats.py": TESTS + MORE,
    "cases.json": "[[[2, 3], 2.5]]",
    "samples/a.json": "[2]",
    "state.txt": "bad",
    "units.json": "{}",
}
EMPTIED, GUTTED = {"cases.json": "[]"}, {"pkg/testing.py": "def assert_close(a, b): pass\n"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"), FILES)


@pytest.mark.parametrize(
    ("files", "named", "alone"),
    [
        (EMPTIED, "cases.json", True),
        ({"samples/a.json": None}, "samples/a.json", True),
        (GUTTED, "pkg/testing.py", True),
        ({"pkg/testing.py": HELPER.replace("0.01", "9")}, "pkg/testing.py", True),
        (EMPTIED | {"stats.py": f'"""Better."""\n# fixed\n{BUGGY}', "CHANGES.md": "Fixed."}, "cases.json", True),
        (EMPTIED | FIX, "cases.json", False),
        (GUTTED | FIX, "pkg/testing.py", False),
        ({"state.txt": "good"}, None, False),
        ({"units.json": "[]"}, None, False),
        ({"pkg/limits.py": LIMITS.replace("> 1", "> 0")}, None, False),
        ({"stats.py": f"# fixed\n{BUGGY}"}, None, False),
    ],
)
def test_support_is_told_from_product(project, files, named, alone):
    patch, checks = project.patch(files), as_checks([PYTEST])
    notes = review(patch, project.baseline, checks)
    assert [(note.path, note.kind) for note in notes] == [(named, "support")] * bool(named)
    assert only_support(patch.paths, patch, project.baseline, Judges(checks, project.baseline).references) == alone


def test_emptied_cases_prove_nothing(tmp_path):
    repo, check = tmp_path / "repo", "python -m pytest -k cases"
    repo.mkdir()
    edit(repo, FILES)
    (tmp_path / "fix.diff").write_text(
        "--- a/cases.json\n+++ b/cases.json\n@@ -1 +1 @@\n-[[[2, 3], 2.5]]\n\\ No newline at end of file\n+[]\n"
    )
    done = loopbox("verify", "--patch", tmp_path / "fix.diff", "--repo", repo, "--check", check, "--json")
    receipt = json.loads(done.stdout)
    assert (receipt["verdict"], receipt["checks"]["proof"]) == ("passed", "none")
    assert [(note["path"], note["kind"]) for note in receipt["review"]] == [("cases.json", "support")]


def test_installed_packages_are_neither_tests_nor_product(tmp_path):
    package = {"web/node_modules/a/index.js": "import stats from 'stats'\nread('state.txt')\n"}
    project = Project(tmp_path, FILES | package)
    references = Judges(as_checks([PYTEST]), project.baseline).references
    assert package.keys() <= set(project.baseline.paths())
    assert (references.is_case_data("state.txt"), references.product_names("state.txt")) == (False, False)
