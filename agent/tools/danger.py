"""Which shell commands would destroy the work."""

import posixpath
import re

from loopbox.base.shell import SHELLS, commands, inner_scripts, unwrapped

_FETCH_IN_SHELL = re.compile(r"(\$\(|`|<\()\s*(curl|wget)\b")
_DEEPEST = 20
_PIPED = "it pipes a download to a shell"


def danger(script: str, workdir: str, cwd: str | None = None, depth: int = 0) -> str | None:
    """Why a shell script should be held, if it should. Words that are only quoted or printed do not count."""
    cwd = before = cwd or workdir
    downloading, outer = False, list[str]()
    # Two idioms are respelt, so that they read as plain commands.
    for command in commands(re.sub(r"\b(\w*sh) +<\((curl|wget)\b", r"\2 | \1 (", script.replace("$(pwd)", "$PWD"))):
        words, operator = unwrapped(command.words), command.operator
        program, args = posixpath.basename(words[0]) if words else "", words[1:]
        if program in SHELLS and (downloading or any(_FETCH_IN_SHELL.match(arg) for arg in args)):
            return _PIPED
        inner = next(inner_scripts(words, command.stdin), None) if depth < _DEEPEST else None
        if why := danger(inner, workdir, cwd, depth + 1) if inner else _destroys(program, args, workdir, cwd):
            return why
        if program in ("cd", "pushd", "popd"):
            cwd, before = (
                before if program == "popd" or args == ["-"] else _resolved(args[-1] if args else "~", cwd),
                cwd,
            )
        if operator == "(":
            outer.append(cwd)
        elif operator == ")" and outer:
            cwd = outer.pop()
        if words:
            downloading = operator in ("|", "|&") and (downloading or program in ("curl", "wget"))
    return None


def _destroys(program: str, args: list[str], workdir: str, cwd: str) -> str | None:
    if program.startswith("mkfs"):
        return "it formats a file system"
    if program == "rm" and _has_flag(args, "rR", "--recursive"):
        for target in (
            _resolved(re.sub(r"(^|/)(\*|\{\*,.*\})$", r"\1.", arg), cwd) for arg in args if arg and arg[0] != "-"
        ):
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
    return posixpath.normpath(posixpath.join(cwd, re.sub(r"^(\$PWD|\$\{PWD\})", ".", path)))
