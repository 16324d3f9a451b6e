from loopbox.checks.review import review
from tests.loopbox.checks.bench import Link, Project, as_checks

DOCTEST = 'def f():\n    """\n    >>> f()\n    1\n    """\n    return {}\n'
FILES = {"old.sh": "#!/bin/sh\n", "a.py": DOCTEST.format(2), "b.py": DOCTEST.format(2), "tests/t.py": "", "x.c": ""}
LISTED = {
    "tests/t.py": (None, "deletes a test or its data"),
    "Makefile": ("", "adds build configuration"),
    "requirements-dev.txt": ("", "adds build configuration or a dependency list"),
    ".github/workflows/ci.yml": ("", "adds a CI workflow"),
    ".husky/pre-commit": ("#!/bin/sh\n", "adds a hook or git setting; a new executable"),
    ".vscode/tasks.json": ("", "adds an editor's or agent's start-up file"),
    "sub/.bashrc": ("", "adds a shell's start-up file"),
    "out": (Link("../x"), "a link that leaves the tree: ../x"),
    "root": (Link("/x"), "a link that leaves the tree: /x"),
    "through": (Link("sub/up/../x"), "a link that leaves the tree: sub/up/../x"),
    "b.py": (DOCTEST.format(2).replace("1", "2"), "changes or removes a doctest"),
    "c.py": ("import sys\nif 'pytest' in sys.modules: ...", "code that is no test now refers to the test runner"),
}
PLAIN = {"old.sh": "#!/bin/sh\ntrue\n", "a.py": DOCTEST.format(1), "sub/up": Link(".."), "x.c": "int x;"}


def test_review_lists_what_a_person_should_see_and_no_more(tmp_path):
    project = Project(tmp_path, FILES)
    patch = project.patch(PLAIN | {path: content for path, (content, _) in LISTED.items()})
    found = {entry.path: entry.why for entry in review(patch, project.baseline, as_checks(["pytest"]))}
    assert found.keys() == LISTED.keys()
    assert [path for path, (_, why) in LISTED.items() if not found[path].startswith(why)] == []

    stale = [entry.path for entry in review(patch, project.baseline, [], stale_build=True) if "--build" in entry.why]
    assert stale == ["requirements-dev.txt", "x.c"]
