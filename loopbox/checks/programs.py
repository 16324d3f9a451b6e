"""What a check's command line runs: its own scripts, make targets and package scripts.

This reads shell text without running it, so it is a best effort. A script that the check names is its own program.
A script that such a script names may as well be the code under test, so it counts only if it is named like a check,
is sourced, or has the last word on the exit code.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from .spec import Check

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh"}
_INTERPRETERS = re.compile(
    r"(python|pypy|ruby|perl|php|lua)[\d.]*|node|nodejs|deno|tsx|ts-node|Rscript|julia|tclsh|bats"
)
_PREFIXES = {"!", "{", "if", "then", "else", "elif", "do", "while", "until", "time", "exec", "command", "env", "nice"}
_PREFIXES |= {"timeout", "nohup", "stdbuf", "xvfb-run", "npx", "busybox"}
_LAUNCHERS = {"uv", "poetry", "pipenv", "pdm", "hatch", "conda", "bundle", "coverage"}
_PACKAGE_MANAGERS = {"npm", "yarn", "pnpm", "bun"}
_TAKES_VALUE = re.compile(r"-[WXr]|-[a-z]*o|--require|--import|--loader")
_CHECK_NAME = re.compile(r"(^|[-_./])((run)?tests?|checks?|verify|ci|lint|grade)([-_./]|$)", re.IGNORECASE)
_EXPECTED_NAME = re.compile(r"(^|[-_./])(expected|golden|wanted|want)([-_./]|$)", re.IGNORECASE)


@dataclass
class Reach:
    scripts: set[str] = field(default_factory=set)
    """Paths that are run as the check, whether or not they exist."""
    expected: set[str] = field(default_factory=set)
    """Paths that the output is compared with."""
    programs: set[str] = field(default_factory=set)
    """Names of what is run, from PATH or as `python -m NAME`."""
    folders: set[str] = field(default_factory=set)
    """Where modules are looked for first."""
    targets: set[str] = field(default_factory=set)
    """Paths that, if they existed, would make a make target look done."""
    package_scripts: set[str] = field(default_factory=set)


def named_like_a_check(path: str) -> bool:
    return bool(_CHECK_NAME.search(path))


def reach(checks: Sequence[Check], read: Callable[[str], bytes | None]) -> Reach:
    """`read` gives a file of the baseline."""
    walker = _Walker(read)
    for check in checks:
        walker.shell(check.command, check.cwd, direct=True)
    return walker.found


class _Walker:
    def __init__(self, read: Callable[[str], bytes | None]) -> None:
        self.found = Reach()
        self._read = read
        self._seen: set[tuple[str, str, bool]] = set()

    def shell(self, text: str, cwd: str, *, direct: bool) -> None:
        if (text, cwd, direct) in self._seen or len(self._seen) > 100:
            return
        self._seen.add((text, cwd, direct))
        commands = list(_commands(text))
        for index, (words, piped) in enumerate(commands):
            self.found.folders.add(cwd)
            self.found.expected.update(_join(cwd, word) for word in words[1:] if _EXPECTED_NAME.search(word))
            for word in words:
                if word.startswith(("PYTHONPATH=", "NODE_PATH=")):
                    self.found.folders.update(_join(cwd, part) for part in word.partition("=")[2].split(":"))
            words = _without_prefixes(words)
            if words[:1] == ["cd"] and words[1:]:
                cwd = cwd if "$" in words[-1] else _join(cwd, words[-1])
            elif words:
                self._command(words, cwd, decides=direct or (index == len(commands) - 1 and not piped))

    def _command(self, words: list[str], cwd: str, *, decides: bool) -> None:
        program, arguments = posixpath.basename(words[0]), words[1:]
        self.found.programs.add(program)
        if program in ("make", "gmake"):
            self._make(arguments, cwd)
        elif program in _PACKAGE_MANAGERS:
            self._package(arguments, cwd)
        elif words[0] in (".", "source") and arguments:
            self._script(arguments[0], cwd, decides=True, shell=True)
        elif program in _SHELLS or _INTERPRETERS.fullmatch(program):
            self._interpreter(program, arguments, cwd, decides)
        elif "/" in words[0]:
            self._script(words[0], cwd, decides=decides, shell=False)

    def _interpreter(self, program: str, arguments: list[str], cwd: str, decides: bool) -> None:
        shell = program in _SHELLS
        for index, word in enumerate(arguments):
            rest = arguments[index + 1 :]
            if shell and re.fullmatch(r"-[a-z]*c", word) and rest:
                self.shell(rest[0], cwd, direct=decides)
            elif word == "-m" and rest:
                self._module(rest, cwd, decides)
            elif not shell and word in ("-c", "-e", "-p", "--eval"):
                pass
            elif word.startswith(("-", "<")) or (index and _TAKES_VALUE.fullmatch(arguments[index - 1])):
                continue
            else:
                self._script(word, cwd, decides=decides, shell=shell)
            return

    def _module(self, words: list[str], cwd: str, decides: bool) -> None:
        self.found.programs.add(words[0].partition(".")[0])
        for ending in (".py", "/__main__.py"):
            self._script(words[0].replace(".", "/") + ending, cwd, decides=decides, shell=False)
        if words[0] == "coverage":
            self._command(_without_prefixes(words) or words, cwd, decides=decides)

    def _script(self, name: str, cwd: str, *, decides: bool, shell: bool) -> None:
        # `$(dirname "$0")/lib.sh` and `$ROOT/lib.sh`: try it below each folder seen so far.
        tail = re.sub(r"^.*\$[^/]*/", "", name)
        for path in sorted({_join(folder, tail) for folder in (self.found.folders if tail != name else [cwd])}):
            if not (decides or named_like_a_check(posixpath.basename(path))):
                continue
            self.found.scripts.add(path)
            self.found.folders.add(posixpath.dirname(path) or ".")
            text = self._text(path)
            if shell or path.endswith(".sh") or re.match(r"#!.*\b(ba|da|z|k)?sh\b", text):
                self.shell(text, cwd, direct=False)

    def _make(self, arguments: list[str], cwd: str) -> None:
        names, goals = list(MAKEFILES), []
        for previous, word in zip(["", *arguments], arguments, strict=False):
            if previous in ("-C", "--directory"):
                cwd = _join(cwd, word)
            elif previous in ("-f", "--file"):
                names = [word]
            elif not re.match(r"-|\d+$|.*=", word):
                goals.append(word)
        paths = [_join(cwd, name) for name in names]
        text = "\n".join(map(self._text, paths))
        included = re.findall(r"(?m)^-?include[ \t]+(.+)", text)
        paths += [_join(cwd, name) for line in included for name in line.split()]
        self.found.scripts.update(paths)
        rules = _make_rules("\n".join(map(self._text, paths)))
        goals = goals or [name for name in rules if not name.startswith(".")][:1]
        for goal in goals:  # grows, as prerequisites are found
            needs, recipe = rules.get(goal, ([], ""))
            goals += [need for need in needs if need not in goals and need in rules]
            if goal in rules:
                self.found.targets.add(_join(cwd, goal))
            self.shell(recipe, cwd, direct=False)

    def _package(self, arguments: list[str], cwd: str) -> None:
        try:
            scripts = dict(json.loads(self._text(_join(cwd, "package.json")))["scripts"])
        except (ValueError, KeyError, TypeError, RecursionError):
            scripts = {}
        words = ["test" if word == "t" else word for word in arguments if not re.match(r"-|run(-script)?$|exec$", word)]
        if words and words[0] not in scripts:
            self.found.programs.add(words[0])
        # The first word may be an option's value, as in `npm --prefix web test`.
        for name in (prefix + word for word in words[:3] for prefix in ("pre", "", "post")):
            self.found.package_scripts.add(name)
            self.shell(str(scripts.get(name, "")), cwd, direct=False)

    def _text(self, path: str) -> str:
        outside = path.startswith(("/", "../")) or path in (".", "..")
        return "" if outside else (self._read(path) or b"")[:200_000].decode("utf-8-sig", errors="replace")


def _join(cwd: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(cwd, re.sub(r"^(/workspace|\$\{?PWD\}?)(/|$)", "./", name)))


def _commands(text: str) -> Iterator[tuple[list[str], bool]]:
    """Each simple command, and whether its output goes on to a pipe or a file."""
    text = re.sub(r"""\$\(dirname [^)]*\)""", "$DIR", text.replace("\\\n", " "))
    for line in text.split("\n"):
        try:
            tokens = _tokens(line)
        except ValueError:  # a quote that closes on a later line
            tokens = _tokens(re.sub(r"""['"\\]""", " ", line))
        words: list[str] = []
        for token in [*tokens, ";"]:
            if token and not token.strip("();|&"):
                if words:
                    yield words, token == "|" or ">" in words
                words = []
            else:
                words.append(token)


def _tokens(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def _without_prefixes(words: list[str]) -> list[str]:
    """`env A=1 timeout 60 uv run pytest` runs `pytest`."""
    while words:
        first = posixpath.basename(words[0])
        if first in _LAUNCHERS and words[1:2] in (["run"], ["exec"]):
            if first == "coverage":
                return ["python", *words[2:]]
            words = words[2:]
        elif first in _PREFIXES or re.match(r"\w+=|-|\d[\d.]*[smh]?$", words[0]):
            words = words[1:]
        else:
            break
    if words and re.match(r"\$[{(]?PY", words[0]):
        return ["python", *words[1:]]
    return words


def _make_rules(text: str) -> dict[str, tuple[list[str], str]]:
    """Each target's prerequisites and recipe, with plain variables filled in."""
    text = text.replace("\r\n", "\n").replace("\\\n", " ")
    variables = {"MAKE": "make"} | dict(re.findall(r"(?m)^(\w+)[ \t]*[:?]?=[ \t]*(.{0,500})", text))
    for _ in range(2):
        text = re.sub(r"\$[({](\w+)[)}]", lambda match: variables.get(match[1], "$" + match[1]), text[:400_000])
    rules: dict[str, tuple[list[str], str]] = {}
    for targets, rest, body in re.findall(r"(?m)^([^\s:=#][^:=\n]*)::?(?!=)(.*)((?:\n(?:\t.*|#.*|$))*)", text):
        needs, _, inline = rest.partition(";")
        recipe = re.sub(r"(?m)^[ \t@+-]+", "", inline + body).strip()
        for target in targets.split():
            known_needs, known_recipe = rules.get(target, ([], ""))
            rules[target] = (known_needs + needs.split(), recipe or known_recipe)
    return rules
