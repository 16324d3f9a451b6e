"""Holds commands that would destroy the work until a person says yes.

It is a courtesy against slips, and is easy to get around on purpose. The box is the boundary.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ..deadline import Deadline
from .messages import Call

Mode = Literal["ask", "all", "off"]
Confirm = Callable[[Call, str, Deadline], bool]
"""Asks a person whether the call may run, given why it was held."""

_SHELLS = {"sh", "bash", "zsh", "dash", "ash"}
_WRAPPERS = {"sudo", "env", "command", "exec", "nohup", "time", "nice", "timeout", "xargs"}
_KEYWORDS = {"if", "then", "else", "elif", "while", "until", "do", "!", "{"}
_OPERATORS = ";&|()`\n"
_HEREDOC = re.compile(r"""(?<!<)<<-?\s*['"\\]?([A-Za-z_]\w*)""")
_FETCH_IN_SHELL = re.compile(r"(\$\(|`|<\()\s*(curl|wget)\b")
_PIPED = "it pipes a download to a shell"


@dataclass(frozen=True)
class Gate:
    mode: Mode
    workdir: str
    confirm: Confirm | None
    deadline: Deadline

    def __call__(self, call: Call) -> str | None:
        if self.mode == "off" or call.tool in ("read_file", "done"):
            return None
        why = danger(call.args["cmd"], self.workdir) if call.tool == "run_command" else None
        if why is None and self.mode == "all":
            why = "every command and change needs approval"
        if why is None or (self.confirm and self.confirm(call, why, self.deadline)):
            return None
        answer = "The user did not approve it" if self.confirm else "Nobody is here to approve it"
        return f"{why}. {answer}, so it did not run. Find a narrower way."


def danger(script: str, workdir: str, cwd: str | None = None) -> str | None:
    """Why a shell script should be held, if it should. Words that are only quoted or printed do not count."""
    cwd, downloading = cwd or workdir, False
    for words, piped in _commands(script):
        program, args = posixpath.basename(words[0]), words[1:]
        if program in _SHELLS and (downloading or any(_FETCH_IN_SHELL.match(arg) for arg in args)):
            return _PIPED
        downloading = piped and (downloading or program in ("curl", "wget"))
        if program == "cd" and args:
            cwd = _resolved(args[-1], cwd)
        elif program in _SHELLS and len(args) > 1 and re.fullmatch(r"-\w*c", args[0]):
            if why := danger(args[1], workdir, cwd):
                return why
        elif why := _destroys(program, args, workdir, cwd):
            return why
    return None


def _destroys(program: str, args: list[str], workdir: str, cwd: str) -> str | None:
    if program.startswith("mkfs"):
        return "it formats a file system"
    if program == "rm" and _has_flag(args, "rR", "--recursive"):
        for target in (_resolved(re.sub(r"(^|/)\*$", r"\1.", arg), cwd) for arg in args if arg and arg[0] != "-"):
            if f"{workdir}/".startswith(target.rstrip("/") + "/"):
                return "it deletes the whole workspace"
    if program == "git":
        while args and args[0].startswith("-"):
            args = args[2 if args[0] in ("-C", "-c") else 1 :]
        match args:
            case ["push", *_]:
                return "it pushes to a remote"
            case ["reset", *rest] if "--hard" in rest:
                return "git reset --hard discards all changes"
            case ["clean", *rest] if _has_flag(rest, "f", "--force") and not _has_flag(rest, "n", "--dry-run"):
                return "git clean -f deletes new files"
    return None


def _has_flag(args: list[str], letters: str, long: str) -> bool:
    return any(arg == long or re.fullmatch(rf"-[a-zA-Z]*[{letters}][a-zA-Z]*", arg[:20]) for arg in args)


def _resolved(path: str, cwd: str) -> str:
    path = re.sub(r"^(\$PWD|\$\{PWD\}|\$\(pwd\))", ".", path)
    return posixpath.normpath(posixpath.join(cwd, path))


def _commands(script: str) -> Iterator[tuple[list[str], bool]]:
    """Each simple command without its wrappers, and whether its output goes into a pipe."""
    lexer = shlex.shlex(_code_only(script) + "\n", posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    try:
        for token in lexer:
            if token and not token.strip(_OPERATORS):
                if words:
                    yield words, token.strip("\n") in ("|", "|&")
                words = []
            elif words or not (token in _WRAPPERS | _KEYWORDS or re.match(r"-|\d|\w+=", token)):
                words.append(token)
    except ValueError:  # An open quote: the shell will say so.
        return


def _code_only(script: str) -> str:
    """Without comment lines and the bodies of here-documents."""
    lines, terminator = [], None
    for line in script.replace("\\\n", " ").split("\n"):
        if terminator:
            terminator = None if line.strip() == terminator else terminator
        elif not line.lstrip().startswith("#"):
            lines.append(re.sub(r"\b(\w*sh) +<\((curl|wget)\b", r"\2 | \1 (", re.sub(r"\d?>&\d", "", line)))
            terminator = match[1] if (match := _HEREDOC.search(line)) else None
    return "\n".join(lines)
