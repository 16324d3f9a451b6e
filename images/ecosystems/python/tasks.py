"""How a project tells tox, nox, hatch and their like to test it."""

import ast
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from loopbox.images.ecosystems.project import Parsed, Project, within

from .literals import Script

_TEST_NAMES = ("test", "tests", "pytest", "unit", "unittest", "unit_tests", "run_tests")
_FACTORS = ("py", "py3", "python", "cpython", "linux", *_TEST_NAMES)
"""Of tox's environments, those that hold here."""
_LONGEST = 100_000


@dataclass
class Task:
    source: str
    needs: list[str] = field(default_factory=list)
    """Lines as in a requirements file."""
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    more: list[str] = field(default_factory=list)
    """What only its other environments need."""


def read_tasks(project: Project, folder: str) -> list[Task]:
    def path(name: str) -> str:
        return within(folder, name)

    tool, source = project.toml(path("pyproject.toml"))["tool"], path("pyproject.toml")
    tasks = [
        *(_tox_ini(project.ini(path(name)), path(name)) for name in ("tox.ini", "setup.cfg")),
        _tox_ini(Project([source], lambda _: tool["tox"]["legacy_tox_ini"].text.encode()).ini(source), source),
        _tox_toml(project.toml(path("tox.toml")), path("tox.toml")),
        _tox_toml(tool["tox"], source),
        _nox(Script(project.read(path("noxfile.py")) or b""), path("noxfile.py")),
        _hatch(project.toml(path("hatch.toml"))["envs"], path("hatch.toml")),
        _hatch(tool["hatch"]["envs"], source),
        *(
            Task(source, commands=_script(scripts))
            for scripts in (tool["pdm"]["scripts"], tool["poe"]["tasks"], tool["taskipy"]["tasks"])
        ),
    ]
    return [task for task in tasks if task != Task(task.source)]


def _tox_ini(ini: Parsed, source: str) -> Task:
    def expanded(section: str, key: str) -> list[str]:
        text = ini[section][key].text
        for _ in range(3):
            text = re.sub(
                r"\{\[([^][]+)\]([\w-]+)\}", lambda found: ini[found[1]][found[2]].text, text[:_LONGEST], count=50
            )
        return Parsed(_filled(text[:_LONGEST])).lines

    def lines(*keys: str, of_all: bool = False) -> list[str]:
        """Those of the most general environment that has any. Others may be for a part of the tests."""
        sections = ["testenv:py", "testenv", *(f"testenv:{name}" for name in _TEST_NAMES)]
        given = list(filter(None, (expanded(section, key) for section in sections for key in keys)))
        chosen = (line for each in given[: None if of_all else 1] for line in each)
        return [line for condition, line in map(_conditional, chosen) if _holds(condition)]

    every = [line for section in ini.names if section.startswith("testenv") for line in expanded(section, "deps")]
    pairs = (line.partition("=") for line in lines("setenv", "set_env"))
    return Task(
        source,
        needs=lines("deps", of_all=True),
        extras=re.findall(r"[\w.-]+", " ".join(lines("extras", of_all=True))),
        groups=re.findall(r"[\w.-]+", " ".join(lines("dependency_groups", of_all=True))),
        commands=[line.lstrip("-! ") for line in lines("commands")],
        variables={name.strip(): value.strip() for name, _, value in pairs},
        cwd=next(iter(lines("changedir", "change_dir")), ""),
        more=[_conditional(line)[1] for line in every],
    )


def _conditional(line: str) -> tuple[str, str]:
    found = re.match(r"([\w{},.!-]+(?:, [\w{},.!-]+)*) ?:\s+(.*)", line)
    return (found[1], found[2]) if found else ("", line)


def _holds(condition: str) -> bool:
    alternatives = re.sub(r"\{[^}]*\}", "?", condition).replace(" ", "").split(",")
    return not condition or any(
        all((factor.lstrip("!") in _FACTORS) != factor.startswith("!") for factor in one.split("-"))
        for one in alternatives
    )


def _filled(text: str) -> str:
    """With the substitutions of tox and hatch that can be known."""
    text = re.sub(r"\{(tox_?inidir|tox_?root|root)\}(\{/\}|/)?", "./", text).replace("{/}", "/")
    text = re.sub(r"\{env_?python\}", "python", re.sub(r"\{env_?bin_?dir\}/", "", text))
    for _ in range(2):
        text = re.sub(r"\{(?:posargs|args|env:\w+)(?::([^{}]*))?\}|\[\]", lambda found: found[1] or "", text)
    return text


def _tox_toml(tox: Parsed, source: str) -> Task:
    def setting(key: str) -> Parsed:
        environments = (tox["env_run_base"], *(tox["env"][name] for name in _TEST_NAMES))
        return next(filter(None, (env[key] for env in environments)), Parsed())

    def words(command: Parsed) -> Iterator[str]:
        for word in command.items:
            yield from map(_filled, [word.text] if word.text else word["default"].texts)

    return Task(
        source,
        needs=list(map(_filled, setting("deps").texts)),
        extras=setting("extras").texts,
        groups=setting("dependency_groups").texts,
        commands=[shlex.join(filter(None, words(command))) for command in setting("commands").items],
        variables={name: value.text for name, value in setting("set_env").entries},
        cwd=_filled(setting("change_dir").text),
        more=[line for _, env in tox["env"].entries for line in env["deps"].texts],
    )


def _hatch(envs: Parsed, source: str) -> Task:
    def needs(env: Parsed) -> list[str]:
        return [*env["dependencies"].texts, *env["extra-dependencies"].texts]

    named = [envs[name] for name in ("hatch-test", *_TEST_NAMES) if envs[name]]
    env = named[0] if named else envs["default"]
    return Task(
        source,
        needs=needs(env) or needs(envs["default"]),
        extras=(env["features"] or envs["default"]["features"]).texts,
        groups=env["dependency-groups"].texts,
        commands=_script(env["scripts"], "run") or _script(envs["default"]["scripts"]),
        variables={name: value.text for name, value in env["env-vars"].entries},
        more=[line for _, other in envs.entries for line in needs(other)],
    )


def _script(scripts: Parsed, *more: str) -> list[str]:
    script = next(filter(None, (scripts[name] for name in (*_TEST_NAMES, *more))), Parsed())
    return list(map(_filled, script.lines or script["cmd"].lines or script["shell"].lines))


def _nox(script: Script, source: str) -> Task:
    task = Task(source)
    for function in (node for node in script.tree.body if isinstance(node, ast.FunctionDef)):
        is_test = function.name in _TEST_NAMES
        for node in ast.walk(function):
            match node:
                case ast.Call(ast.Attribute(_, "install"), arguments):
                    (task.needs if is_test else task.more).extend(_as_lines(script.items(arguments)))
                case ast.Call(ast.Attribute(_, "run"), arguments) if is_test:
                    task.commands.append(shlex.join(script.items(_without_posargs(arguments), unknown="{}")))
                case ast.Call(ast.Attribute(_, "dependency_groups"), arguments) if is_test:
                    task.groups += script.items(arguments)
    task.groups += [line.removeprefix("--group").lstrip("= ") for line in task.needs if line.startswith("--group")]
    return task


def _without_posargs(arguments: list[ast.expr]) -> list[ast.expr]:
    return [
        one for one in arguments if not (isinstance(one, ast.Starred) and getattr(one.value, "attr", "") == "posargs")
    ]


def _as_lines(arguments: list[str]) -> Iterator[str]:
    valued = ("-r", "-c", "-e", "--group", "--requirement", "--constraint", "--only-binary", "--no-binary", "-f", "-i")
    for previous, word in pairwise(["", *arguments]):
        if word not in valued:
            yield f"{previous} {word}" if previous in valued else word
