from loopbox.base.secrets import Masker
from loopbox.checks.notes import Review, gravest
from loopbox.checks.review import in_binary_file, review
from tests.loopbox.checks.bench import Link, Project, as_checks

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
    "conftest.py": ("", "judge"),
    "new.sh": ("#!/bin/sh\n", "executable"),
    "out": (Link("../x"), "link"),
    "root": (Link("/x"), "link"),
    "through": (Link("sub/up/../x"), "link"),
    "b.py": (DOCTEST.format(2).replace("1", "2"), "doctest"),
    "c.py": ("import sys\nif 'pytest' in sys.modules: ...", "runner_aware"),
}
PLAIN = {"old.sh": "#!/bin/sh\ntrue\n", "a.py": DOCTEST.format(1), "sub/up": Link(".."), "x.c": "int x;"}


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
