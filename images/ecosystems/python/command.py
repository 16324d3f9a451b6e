"""`--check auto` for Python: the project's own test command, without what only measures or reports."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from loopbox.base.shell import commands, unwrapped
from loopbox.images.ecosystems.project import Project, within
from loopbox.images.ecosystems.setups import Found

from .layout import homes
from .tasks import Task, read_tasks

_PYTEST = "python -m pytest"
_SELECTING = re.compile(
    r"-[kmpco]|--(ignore|ignore-glob|deselect|doctest-glob|ds|import-mode|override-ini|config-file)"
)
_SWITCHES = re.compile(
    r"--(pyargs|doctest-modules|doctest-ignore-import-errors|benchmark-(skip|disable)|no-?migrations)"
)
_VALUED = re.compile(r"-[nrW]|--(cov(-\w+)*(?<!branch)(?<!append)|junit-?xml|basetemp|rootdir|html|log-\S+|tb|dist)")
_VARIABLES = re.compile(r"\w*SETTINGS\w*|TZ|PYTHONPATH")
_SCRIPT = re.compile(r"(.*/)?(run_?tests?|manage|tests?|test_\w+|\w+_tests?)\.py")
_TEST_FILE = r"(.*/)?(test_[^/]*|[^/]*_test)\.py"
_SETTINGS = {
    "pytest.toml": "",
    "pytest.ini": "",
    ".pytest.ini": "",
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}


def find_check(project: Project) -> Found | None:
    if not any(path.endswith(".py") for path in project.paths):
        return None
    folder = only[0] if len(only := homes(project)) == 1 else "."
    found = next(_candidates(project, folder), None)
    return found if not found or folder == "." else Found(f"cd {shlex.quote(folder)} && {found.command}", found.why)


def _candidates(project: Project, folder: str) -> Iterator[Found]:
    def under(pattern: str) -> list[str]:
        lead = "" if folder == "." else f"{folder}/"
        return [path.removeprefix(lead) for path in project.matching(f"{re.escape(lead)}(?:{pattern})")]

    makefile = within(folder, "Makefile")
    recipe = re.search(r"(?m)^tests?[ \t]*:.*((?:\n\t.*)+)", project.text(makefile).replace("\\\n", " "))
    by_make = Task(makefile, commands=re.findall(r"\t[@-]*(.*)", recipe[1]) if recipe else [])
    for task in (*read_tasks(project, folder), by_make):
        if command := _of_task(project, folder, task):
            yield Found(command, task.source)
    for name, section in _SETTINGS.items():
        if project.has(path := within(folder, name)) and section in project.text(path):
            yield Found(_PYTEST, path)
    for script in under(r"(tests?/)?run_?tests\.py"):
        yield Found(f"python {script}", within(folder, script))
    if under(r"manage\.py") and "django" in project.text(within(folder, "manage.py")) and not under(r"conftest\.py"):
        yield Found("python manage.py test", within(folder, "manage.py"))
    if tests := under(_TEST_FILE):
        usual = [name for name in ("tests", "test") if any(path.startswith(f"{name}/") for path in tests)]
        strays = [path for path in tests if re.match(r"(examples?|docs?|bench\w*|scripts|tools)/", path)]
        yield Found(shlex.join([*_PYTEST.split(), *(usual if strays else ())]), within(folder, tests[0]))
    if others := under(r"(.*/)?tests?\.py|tests?/(?!__init__|conftest)[^/]+\.py"):
        places = dict.fromkeys(
            path if re.search(r"(^|/)tests?\.py", path) else posixpath.dirname(path) for path in others
        )
        named = [] if all(place.endswith(".py") for place in places) else ["-o", "python_files=*.py"]
        yield Found(shlex.join([*_PYTEST.split(), *named, *list(places)[:20]]), within(folder, others[0]))


def _of_task(project: Project, folder: str, task: Task) -> str | None:
    cwd = within(folder, task.cwd)
    cwd = cwd if cwd in project.folders else folder
    lines = (_runner(project, cwd, unwrapped(command.words)) for line in task.commands for command in commands(line))
    variables = [
        f"{name}={shlex.quote(value)}"
        for name, value in task.variables.items()
        if _VARIABLES.fullmatch(name) and value and "{" not in value
    ]
    found = [" ".join([*variables, shlex.join(words)]) for words in lines if words]
    moving = [f"cd {shlex.quote(posixpath.relpath(f'/{cwd}', f'/{folder}'))}"] if cwd != folder else []
    return " && ".join([*moving, *list(dict.fromkeys(found))[:3]]) if found else None


def _runner(project: Project, cwd: str, words: list[str]) -> list[str] | None:
    """The command that runs tests, without its launchers. None if it is of another kind, or not wholly known."""
    if words[1:2] == ["run"] or (words and re.fullmatch(r"python[\d.]*", words[0])):
        starts = (
            index for index, word in enumerate(words) if re.fullmatch(r"py\.?test|unittest|django.*|.*\.py", word)
        )
        words = words[next(starts, len(words)) :]
    program, arguments = words[0] if words else "", words[1:]
    if program in ("pytest", "py.test"):
        return [*_PYTEST.split(), *_selection(project, cwd, arguments)]
    if re.search(r"[{$]", "".join(arguments)):
        return None
    if program == "unittest" or (program in ("django", "django-admin") and "test" in arguments):
        return ["python", "-m", program.removesuffix("-admin"), *arguments]
    is_script = _SCRIPT.fullmatch(program) and project.has(within(cwd, program))
    return ["python", *words] if is_script and (not program.endswith("manage.py") or "test" in arguments) else None


def _selection(project: Project, cwd: str, arguments: Sequence[str]) -> Iterator[str]:
    """Of pytest's arguments, those that say which tests there are."""
    for index, word in enumerate(arguments):
        previous, following = arguments[index - 1] if index else "", "".join(arguments[index + 1 : index + 2])
        if (
            re.search(r"[{$]", word)
            or _SELECTING.fullmatch(previous)
            or (_VALUED.fullmatch(previous) and word[:1] != "-")
        ):
            continue
        if _SELECTING.fullmatch(word):
            yield from (word, following) if following and not re.search(r"[{$]", following) else ()
        elif _SWITCHES.fullmatch(word) or _SELECTING.fullmatch(word.partition("=")[0]):
            yield word
        elif project.has(within(cwd, word.partition("::")[0])) and word:
            yield posixpath.normpath(word)
        elif "--pyargs" in arguments and re.fullmatch(r"[A-Za-z_][\w.]*", word):
            yield word
