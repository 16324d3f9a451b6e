"""What a check's command line runs: its own scripts, make targets and tasks.

This reads shell text without running it, so it is a best effort. A script that the check names is its own program.
A script that such a script names may as well be the code under test, so it counts only if it is named like a check,
is sourced, or has the last word on the exit code.
"""

import posixpath
import re
from collections.abc import Callable, Sequence

from loopbox.base.shell import SHELLS, commands, inner_scripts, unwrapped
from loopbox.images.ecosystems import all_ecosystems, gathered
from loopbox.images.ecosystems.base import MAKEFILES, Ecosystem, Reach, Tasks
from loopbox.sandbox.policy import Policy

from .spec import Check

_PREPARATION = (".", "source", "export", "set", "unset", "mkdir", "rm", "echo")
_TAKES_VALUE = re.compile(r"-[WXr]|-[a-z]*o|--require|--import|--loader")
_CHECK_NAME = re.compile(r"(^|[-_./])((run)?tests?|checks?|verify|ci|lint|grade)([-_./]|$)", re.IGNORECASE)
_EXPECTED_NAME = re.compile(r"(^|[-_./])(expected|golden|wanted|want)([-_./]|$)", re.IGNORECASE)


def named_like_a_check(path: str) -> bool:
    return bool(_CHECK_NAME.search(path))


def reach(checks: Sequence[Check], read: Callable[[str], bytes | None], workdir: str = Policy.workdir) -> Reach:
    """`read` gives a file of the baseline, which a box has at `workdir`."""
    walker = _Walker(read, workdir)
    for check in checks:
        walker.shell(check.command, check.cwd, direct=True)
    return walker.found


def is_one_command(check: Check, read: Callable[[str], bytes | None], workdir: str = Policy.workdir) -> bool:
    """Whether it starts just one program, also through its scripts, make targets and tasks."""
    walker = _Walker(read, workdir)
    walker.shell(check.command, check.cwd, direct=True)
    return walker.started <= 1


class _Walker:
    def __init__(self, read: Callable[[str], bytes | None], workdir: str) -> None:
        self._workdir = posixpath.normpath("/" + workdir.lstrip("/"))
        self.found = Reach()
        self.started = 0
        """Commands that are more than a way to reach other shell code."""
        self._texts = 0
        self._read = read
        self._seen: set[tuple[str, str, bool]] = set()
        self._search_paths = {ecosystem.search_path for ecosystem in all_ecosystems()}
        self._task_runners = dict(gathered(lambda ecosystem: ecosystem.task_runners.items()))

    def shell(self, text: str, cwd: str, *, direct: bool) -> None:
        if (text, cwd, direct) in self._seen or len(self._seen) > 100:
            return
        self._seen.add((text, cwd, direct))
        found = [command for command in commands(re.sub(r"\$\(dirname [^)]*\)", "$DIR", text)) if command.words]
        self._texts += bool(found)
        for command in found:
            self.found.folders.add(cwd)
            self.found.expected.update(
                self._join(cwd, word) for word in command.words[1:] if _EXPECTED_NAME.search(word)
            )
            for variable, _, value in (word.partition("=") for word in command.words):
                if variable in self._search_paths:
                    self.found.folders.update(self._join(cwd, part) for part in value.split(":"))
            words = _launched(command.words)
            if words[:1] == ["cd"] and words[1:]:
                cwd = cwd if "$" in words[-1] else self._join(cwd, words[-1])
            elif words:
                output_is_used = command.operator == "|" or ">" in command.redirections
                decides = direct or (command is found[-1] and not output_is_used)
                texts = self._texts
                for script in inner_scripts(words, command.stdin):
                    self.shell(script, cwd, direct=decides)
                self._command(words, cwd, decides=decides)
                self.started += texts == self._texts and words[0] not in _PREPARATION

    def _command(self, words: list[str], cwd: str, *, decides: bool) -> None:
        program, arguments = posixpath.basename(words[0]), words[1:]
        self.found.programs.add(program)
        language = next((e for e in all_ecosystems() if e.interpreters and re.fullmatch(e.interpreters, program)), None)
        if program in ("make", "gmake"):
            self._make(arguments, cwd)
        elif program in self._task_runners:
            self._tasks(self._task_runners[program](arguments, lambda name: self._text(self._join(cwd, name))), cwd)
        elif words[0] in (".", "source") and arguments:
            self._script(arguments[0], cwd, decides=True, shell=True)
        elif language or program in SHELLS:
            self._interpreter(language, arguments, cwd, decides)
        elif "/" in words[0]:
            self._script(words[0], cwd, decides=decides, shell=False)

    def _interpreter(self, language: Ecosystem | None, arguments: list[str], cwd: str, decides: bool) -> None:
        """With no `language`, it is a shell."""
        for index, word in enumerate(arguments):
            if word == "-m" and language and language.module_files and arguments[index + 1 :]:
                self._module(language, arguments[index + 1 :], cwd, decides)
            elif re.fullmatch(r"-[cep]|--eval" if language else r"-[a-zA-Z]*c", word):
                pass  # Code follows, not a script's name.
            elif word.startswith("-") or (index and _TAKES_VALUE.fullmatch(arguments[index - 1])):
                continue
            else:
                self._script(word, cwd, decides=decides, shell=not language)
            return

    def _module(self, language: Ecosystem, words: list[str], cwd: str, decides: bool) -> None:
        self.found.programs.add(words[0].partition(".")[0])
        if words[0] in language.inline_runners:
            texts = (word for word in words[1:] if "." in word and not word.endswith(language.module_files))
            self.found.test_texts.update(self._join(cwd, word) for word in texts)
        for ending in language.module_files:
            self._script(words[0].replace(".", "/") + ending, cwd, decides=decides, shell=False)
        if (launched := _launched(words)) and launched != words:
            self._command(launched, cwd, decides=decides)

    def _script(self, name: str, cwd: str, *, decides: bool, shell: bool) -> None:
        # `$(dirname "$0")/lib.sh` and `$ROOT/lib.sh`: try it below each folder seen so far.
        tail = re.sub(r"^.*\$[^/]*/", "", name)
        for path in sorted({self._join(folder, tail) for folder in (self.found.folders if tail != name else [cwd])}):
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
                cwd = self._join(cwd, word)
            elif previous in ("-f", "--file"):
                names = [word]
            elif not re.match(r"-|\d+$|.*=", word):
                goals.append(word)
        paths = [self._join(cwd, name) for name in names]
        text = "\n".join(map(self._text, paths))
        included = re.findall(r"(?m)^-?include[ \t]+(.+)", text)
        paths += [self._join(cwd, name) for line in included for name in line.split()]
        self.found.scripts.update(paths)
        rules = _make_rules("\n".join(map(self._text, paths)))
        goals = goals or [name for name in rules if not name.startswith(".")][:1]
        for goal in goals:  # grows, as prerequisites are found
            needs, recipe = rules.get(goal, ([], ""))
            goals += [need for need in needs if need not in goals and need in rules]
            if goal in rules:
                self.found.targets.add(self._join(cwd, goal))
            self.shell(recipe, cwd, direct=False)

    def _tasks(self, tasks: Tasks, cwd: str) -> None:
        self.found.programs.update(tasks.programs)
        self.found.tasks.update(tasks.commands)
        for script in tasks.commands.values():
            self.shell(script, cwd, direct=False)

    def _text(self, path: str) -> str:
        outside = path.startswith("/") or path == "."
        return "" if outside else (self._read(path) or b"")[:200_000].decode("utf-8-sig", errors="replace")

    def _join(self, cwd: str, name: str) -> str:
        """Relative to the workspace, if it lies there."""
        path = posixpath.join(self._workdir, cwd, re.sub(r"^\$\{?PWD\}?(/|$)", "./", name))
        path = posixpath.normpath("/" + path.lstrip("/"))
        return "." if path == self._workdir else path.removeprefix(self._workdir + "/")


def _launched(words: list[str]) -> list[str]:
    """`env A=1 timeout 60 uv run pytest` runs `pytest`."""
    words = unwrapped(words[:200])  # which bounds the depth
    for launcher, program in gathered(lambda ecosystem: ecosystem.launchers.items()) if words else ():
        for length in (1, 2):
            if re.fullmatch(launcher, " ".join([posixpath.basename(words[0]), *words[1:length]])):
                return [program, *words[length:]] if program else _launched(words[length:])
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
