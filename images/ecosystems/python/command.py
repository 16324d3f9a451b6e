"""`--check auto` for Python: the project's own test command, without what only measures or reports.

Where a part of that command cannot be known, more tests are run, never fewer.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from loopbox.base.shell import commands, unwrapped
from loopbox.images.ecosystems.project import Project, in_folder, within
from loopbox.images.ecosystems.setups import Found

from .layout import declares, homes
from .tasks import Task, read_tasks

_PYTEST = "python -m pytest"
_UNKNOWN = re.compile(r"[{$]")
_REPORTING = re.compile(r"-[vqxsl]+|-r\w+|-n\w+|--(verbose|quiet|showlocals|exitfirst|no-cov|cov-(branch|append))")
_REPORTING_WITH_VALUE = re.compile(
    r"-[nr]|--(cov[\w-]*|junit[\w-]+|basetemp|html|log[\w-]+|tb|dist|color|durations[\w-]*|maxfail|numprocesses)"
)
_WITH_VALUE = re.compile(r"-[kmpcoW]|--(ignore(-glob)?|deselect|doctest-glob|ds|import-mode|rootdir|timeout|.*-file)")
_GLOB = re.compile(r"[\w./-]*[*?][\w./*?-]*")
_VARIABLES = re.compile(r"\w*SETTINGS\w*|TZ|PYTHONPATH")
_SCRIPT = re.compile(r"(.*/)?(run_?tests?|manage|tests?|test_\w+|\w+_tests?)\.py")
_TEST_FILE = r"(.*/)?(test_[^/]*|[^/]*_test)\.py"
_SETTINGS = {
    **dict.fromkeys(("pytest.toml", "pytest.ini", ".pytest.ini"), ""),
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}


def find_check(project: Project) -> Found | None:
    if not any(path.endswith(".py") for path in project.paths):
        return None
    home, *others = homes(project)
    outside = others or any(not path.startswith(f"{home}/") for path in project.matching(_TEST_FILE))
    folder = "." if outside else home
    if found := next(_named(project, folder), None):
        return found._replace(command=in_folder(folder, found.command))
    if found := next(_by_file_names(project, folder), None):
        return Found(in_folder(folder, found.command), found.why, guessed=not declares(project, home))
    return None


def _named(project: Project, folder: str) -> Iterator[Found]:
    makefile = within(folder, "Makefile")
    # A prerequisite that tests too would be missed.
    recipe = re.search(r"(?m)^tests?[ \t]*:(?!.*test).*((?:\n\t.*)+)", project.text(makefile).replace("\\\n", " "))
    by_make = Task(makefile, commands=re.findall(r"\t[@-]*(.*)", recipe[1]) if recipe else [])
    for task in (*read_tasks(project, folder), by_make):
        if command := _of_task(project, folder, task):
            yield Found(command, task.source)
    for name, section in _SETTINGS.items():
        if project.has(path := within(folder, name)) and section in project.text(path):
            yield Found(_PYTEST, path)
    for script in _under(project, folder, r"(tests?/)?run_?tests\.py"):
        yield Found(f"python {script}", within(folder, script))
    for script in _under(project, folder, r"((?!examples?/|demo/|tests?/)[^/]+/){0,2}manage\.py"):
        if "django" in project.text(within(folder, script)) and not _under(project, folder, r"(.*/)?conftest\.py"):
            yield Found(in_folder(posixpath.dirname(script) or ".", "python manage.py test"), within(folder, script))


def _by_file_names(project: Project, folder: str) -> Iterator[Found]:
    tests = _under(project, folder, _TEST_FILE)
    strays = {path: found[1] for path in tests if (found := re.match(r"(examples?|docs?|bench\w*)/", path))}
    if proper := [path for path in tests if path not in strays]:
        ignored = [f"--ignore={name}" for name in dict.fromkeys(strays.values())]
        named = ["-o", "python_files=test_*.py *_test.py tests.py"] if _under(project, folder, r".*/tests\.py") else []
        yield Found(shlex.join([*_PYTEST.split(), *ignored, *named]), within(folder, proper[0]))
    for main in _under(project, folder, r"(\w+/)+tests?/__main__\.py"):
        module = posixpath.dirname(main).removeprefix("src/").replace("/", ".")
        yield Found(f"python -m {module}", within(folder, main))
    if others := _under(project, folder, r"(.*/)?(tests?\.py|tests?/(?!__init__|conftest)[^/]+\.py)"):
        places = dict.fromkeys(path if re.search(r"\btests?\.py", path) else posixpath.dirname(path) for path in others)
        named = [] if all(place.endswith(".py") for place in places) else ["-o", "python_files=*.py"]
        yield Found(shlex.join([*_PYTEST.split(), *named, *places]), within(folder, others[0]))
    if tests:
        yield Found(_PYTEST, within(folder, tests[0]))


def _under(project: Project, folder: str, pattern: str) -> list[str]:
    lead = "" if folder == "." else f"{folder}/"
    return [path.removeprefix(lead) for path in project.matching(f"{re.escape(lead)}(?:{pattern})")]


def _of_task(project: Project, folder: str, task: Task) -> str | None:
    if (cwd := within(folder, task.cwd)) not in project.folders:
        cwd = folder
    found = []
    for command in (command for line in task.commands for command in commands(line)):
        words = unwrapped(command.words)
        if words[:1] == ["cd"]:
            return None
        if runner := _runner(project, cwd, words):
            variables = {name: value for name, value in task.variables.items() if _VARIABLES.fullmatch(name)}
            variables |= dict(word.split("=", 1) for word in command.words[: -len(words)] if re.match(r"\w+=", word))
            known = (f"{name}={shlex.quote(text)}" for name, text in variables.items() if not _UNKNOWN.search(text))
            found.append(" ".join([*known, runner]))
    return in_folder(posixpath.relpath(f"/{cwd}", f"/{folder}"), " && ".join(dict.fromkeys(found))) if found else None


def _runner(project: Project, cwd: str, words: list[str]) -> str | None:
    """The command that runs tests, without its launchers. None if it is of another kind, or not wholly known."""
    if words[1:2] == ["run"] or (words and re.fullmatch(r"python[\d.]*", words[0])):
        starts = (n for n, word in enumerate(words) if re.fullmatch(r"py\.?test|unittest|django.*|.*\.py", word))
        words = words[next(starts, len(words)) :]
    program, arguments = words[0] if words else "", words[1:]
    if program in ("pytest", "py.test"):
        return " ".join([_PYTEST, *_for_pytest(project, cwd, arguments)])
    if _UNKNOWN.search("".join(arguments)):
        return None
    if program == "unittest" or (program in ("django", "django-admin") and "test" in arguments):
        return shlex.join(["python", "-m", program.removesuffix("-admin"), *arguments])
    is_script = _SCRIPT.fullmatch(program) and project.has(within(cwd, program))
    return shlex.join(["python", *words]) if is_script and ("manage" not in program or "test" in arguments) else None


def _for_pytest(project: Project, cwd: str, arguments: Sequence[str]) -> list[str]:
    """Quoted. If one of the paths is not known, none is named."""
    options, paths, left = list[str](), list[str](), list(arguments)
    while left:
        word = left.pop(0)
        name, has_value = word.partition("=")[0], "=" in word
        follows = bool(left and not has_value and not left[0].startswith("-"))
        if not word.startswith("-"):
            paths.append(word)
        elif not _REPORTING.fullmatch(word):
            # After an option that is not known, a word is its value unless it is a path.
            valued = _WITH_VALUE.fullmatch(name) or _REPORTING_WITH_VALUE.fullmatch(name)
            takes = follows and (valued or not (name == "--pyargs" or _is_path(project, cwd, left[0])))
            whole = [word, left.pop(0)] if takes else [word]
            if not (_REPORTING_WITH_VALUE.fullmatch(name) or _UNKNOWN.search("".join(whole))):
                options += map(shlex.quote, whole)
    if any(map(_UNKNOWN.search, paths)):
        return [option for option in options if option != "--pyargs"]
    # A source distribution may lack a folder that its tox.ini names.
    there = (posixpath.normpath(path) for path in paths if "--pyargs" in options or _is_path(project, cwd, path))
    return [*options, *(path if _GLOB.fullmatch(path) else shlex.quote(path) for path in there)]


def _is_path(project: Project, cwd: str, word: str) -> bool:
    return bool(_GLOB.fullmatch(word) or _UNKNOWN.search(word) or project.has(within(cwd, word.partition("::")[0])))
