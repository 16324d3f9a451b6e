import pytest

from loopbox.images.auto import find_checks
from tests.images.ecosystems.made_up import project_of

PYTEST = "python -m pytest"
TOX = "[testenv]\ncommands =\n  "
CASES = {
    "tox's selection": (
        {"tox.ini": TOX + "pytest -v --cov src -n auto --basetemp={envtmpdir} -m 'not slow' {posargs:tests}"},
        f"{PYTEST} -m 'not slow' tests",
    ),
    "under coverage": (
        {"tox.ini": TOX + "coverage run -p -m pytest --doctest-modules src\n  coverage report"},
        f"{PYTEST} --doctest-modules src",
    ),
    "tox's settings": (
        {
            "tox.ini": TOX
            + "django-admin test\nsetenv =\n  DJANGO_SETTINGS_MODULE = t.s\n  COVERAGE_FILE = x\nchangedir = tests"
        },
        "cd tests && DJANGO_SETTINGS_MODULE=t.s python -m django test",
    ),
    "only this environment's": (
        {"tox.ini": TOX + "docs: pytest src\n  !docs: {envpython} -m unittest discover -s tests"},
        "python -m unittest discover -s tests",
    ),
    "tox.toml": (
        {"tox.toml": 'env_run_base.commands = [["pytest", {replace = "posargs", default = ["tests"]}]]'},
        f"{PYTEST} tests",
    ),
    "nox": (
        {"noxfile.py": "def tests(s): s.run('pytest', '--cov', *s.posargs, '--pyargs', 'pkg')"},
        f"{PYTEST} --pyargs pkg",
    ),
    "hatch": ({"pyproject.toml": 'tool.hatch.envs.default.scripts.test = "pytest {args:tests}"'}, f"{PYTEST} tests"),
    "make": ({"Makefile": "lint:\n\truff\ntest: lint\n\t@uv run pytest -x tests\n"}, f"{PYTEST} tests"),
    "a glob": ({"tox.ini": TOX + "pytest tests/test_*.py absent src"}, f"{PYTEST} tests/test_*.py src"),
    "a path that is not known": ({"tox.ini": TOX + "pytest {envsitepackagesdir}/a tests"}, PYTEST),
    "options of its own": (
        {"tox.ini": TOX + "A=1 pytest --runslow tests --junit-prefix src -W error --level 2"},
        f"A=1 {PYTEST} --runslow -W error --level 2 tests",
    ),
    "every command": (
        {
            "tox.ini": TOX
            + "\n  ".join(f"pytest -m {n}" for n in "abcd")
            + "\n[testenv:unit]\ncommands = pytest -m unit"
        },
        " && ".join(f"{PYTEST} -m {n}" for n in "abcd"),
    ),
    "a value that is not known": (
        {"noxfile.py": "def tests(s, m): s.run('pytest', '-m', m, 'tests')"},
        f"{PYTEST} tests",
    ),
    "a prerequisite that tests": ({"pytest.ini": "", "Makefile": "test: test-unit\n\tpytest tests\n"}, PYTEST),
    "another folder": ({"pytest.ini": "", "Makefile": "test:\n\tcd src && pytest tests\n"}, PYTEST),
    "Django in a subfolder": ({"site/manage.py": "import django"}, "cd site && python manage.py test"),
    "pytest's settings": ({"setup.cfg": "[tool:pytest]\n"}, PYTEST),
    "a script": ({"runtests.py": ""}, "python runtests.py"),
    "Django": ({"manage.py": "import django"}, "python manage.py test"),
}


@pytest.mark.parametrize(("files", "command"), CASES.values(), ids=CASES)
def test_the_projects_own_command(files, command):
    assert find_checks(project_of({**files, "src/a.py": "", "tests/test_a.py": ""}))[0][:2] == (
        command,
        next(iter(files)),
    )


@pytest.mark.parametrize(
    ("paths", "command"),
    [
        (["a.py", "a_test.py"], PYTEST),
        (["tests/test_a.py", "app/tests/test_c.py", "examples/test_b.py"], f"{PYTEST} --ignore=examples"),
        (["api/requirements.txt", "api/test_a.py", "tests/test_b.py"], PYTEST),
        (["go.mod", "hack/load_test.py"], "go test ./..."),
        (["go.mod", "setup.py", "test_a.py"], PYTEST),
        (["pkg/tests.py"], f"{PYTEST} pkg/tests.py"),
        (["pkg/tests/__main__.py", "pkg/tests/smoke.py"], "python -m pkg.tests"),
        (["tests/parsing.py"], f"{PYTEST} -o 'python_files=*.py' tests"),
        (["api/requirements.txt", "api/test_a.py"], f"cd api && {PYTEST}"),
        (["go.mod", "main.go"], "go test ./..."),
        (["a.py"], None),
    ],
)
def test_by_the_names_of_files(paths, command):
    found = next(iter(find_checks(project_of(dict.fromkeys(paths, "")))), None)
    assert (found and found.command) == command
