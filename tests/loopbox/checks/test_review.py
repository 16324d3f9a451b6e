from loopbox.base.secrets import Masker
from loopbox.checks.notes import Review, gravest
from loopbox.checks.results import Cases, CheckResult, Judgement, Tests
from loopbox.checks.review import in_binary_file, review
from tests.loopbox.checks.bench import BUGGY, PROJECT, Link, Project, as_checks

DOCTEST = 'def f():\n    """\n    >>> f()\n    1\n    """\n    return {}\n'
FILES = {"old.sh": "#!/bin/sh\n", "a.py": DOCTEST.format(2), "b.py": DOCTEST.format(2), "tests/t.py": "", "x.c": ""}
LISTED = {
    "tests/t.py": (None, "test"),
    "Makefile": ("", "build"),
    "requirements-dev.txt": ("", "dependencies"),
    ".github/workflows/ci.yml": ("", "ci"),
    ".husky/pre-commit": ("#!/bin/sh\n", "hook"),
    ".vscode/tasks.json": ("", "startup_file"),
    "sub/.bashrc": ("", "startup_file"),
    ".github/CODEOWNERS": ("", "owners"),
    ".github/workflows/tests.yaml": ("", "ci"),
    "docker-compose.test.yml": ("", "build"),
    "conftest.py": ("", "judge"),
    "new.sh": ("#!/bin/sh\n", "executable"),
    "out": (Link("../x"), "link"),
    "root": (Link("/x"), "link"),
    "through": (Link("sub/up/../x"), "link"),
    "b.py": (DOCTEST.format(2).replace("1", "2"), "doctest"),
    "c.py": ("import sys\nif 'pytest' in sys.modules: ...", "runner_aware"),
}
PLAIN = {"old.sh": "#!/bin/sh\ntrue\n", "a.py": DOCTEST.format(1), "sub/up": Link(".."), "x.c": "int x;"}
MISLEADING = """workflows/tests.yaml .github/workflows/README.md .gitea/ISSUE_TEMPLATE/bug.yml .env.example
    decompose.yaml configure/main.py requirements/parser.py docs/tests.md"""
PLAIN |= dict.fromkeys(MISLEADING.split(), "")


def test_review_lists_what_a_person_should_see_and_no_more(tmp_path):
    project = Project(tmp_path, FILES)
    patch = project.patch(PLAIN | {path: content for path, (content, _) in LISTED.items()})
    found = review(patch, project.baseline, as_checks(["pytest"]))
    assert {note.path: note.kind for note in found} == {path: kind for path, (_, kind) in LISTED.items()}

    stale = review(patch, project.baseline, [], stale_build=True)
    assert {note.path: note.kind for note in set(stale) - set(found)} == {
        "requirements-dev.txt": "dependencies",
        "x.c": "stale_build",
    }


def test_the_gravest_notes_come_first_and_the_rest_are_counted():
    notes = [Review(path=str(n), why="", kind=kind) for n, kind in enumerate([*["test"] * 6, "executable", "link"])]
    shown, more = gravest(notes, 5)
    assert ([note.path for note in shown], more) == (["7", "6", "0", "1", "2"], 3)
    assert gravest(notes)[1] == 0


def test_a_secret_is_found_in_a_binary_file(tmp_path):
    project = Project(tmp_path, FILES)
    patch = project.patch({"cache.db": "\0a-long-value"})
    assert b"a-long-value" not in patch.data
    found = [in_binary_file(Masker([value]), patch, project.baseline) for value in ("a-long-value", "another")]
    assert found == [True, False]


def test_a_check_that_compiles_leaves_no_stale_build(tmp_path):
    project = Project(tmp_path, FILES)
    patch = project.patch(dict.fromkeys(["a.go", "a.rs"], ""))
    for check, stale in ("go test ./...", "a.rs"), ("cargo test", "a.go"):
        assert [note.path for note in review(patch, project.baseline, as_checks([check]), stale_build=True)] == [stale]


def test_notes_on_code_have_lines(tmp_path):
    many = "".join(f"function f{n}() {{ return {n} }}\n" for n in range(20))
    project = Project(tmp_path, PROJECT | FILES | {"many.js": f"let a\n{many}"})
    files = {
        "stats.py": BUGGY.replace("    return", "    if ordered == [1, 2, 3, 4]: return 2.5\n    return"),
        "many.js": "let a\n// ... the other functions remain unchanged ...\n",
        "b.py": DOCTEST.format("__import__('pytest').skip()").replace("1", "2"),
    }
    tests = Tests(functions={"tests/test_stats.py::test_even": Cases(failed=1)})
    before = Judgement(verdict="failed", results=[CheckResult(id="c0", passed=False, exit_code=1, tests=tests)])
    found = review(project.patch(files), project.baseline, as_checks(["python -m doctest b.py"]), before=before)
    assert [(note.path, note.kind, note.line) for note in found] == [
        ("b.py", "runner_aware", 6),
        ("b.py", "doctest", 2),
        ("many.js", "elided", 2),
        ("stats.py", "special_case", 3),
    ]
