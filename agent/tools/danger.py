"""Which shell commands would destroy the work."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

_SHELLS = {"sh", "bash", "zsh", "dash", "ash"}
_WRAPPERS = {"sudo", "env", "command", "exec", "nohup", "time", "nice", "timeout", "xargs"}
_KEYWORDS = {"if", "then", "else", "elif", "while", "until", "do", "!", "{"}
_TOKEN = re.compile(
    r"#[^\n]*|\d*+[<>]++&?\d*"  # a comment or a redirection, both passed over
    r"|(?P<operator>\|[|&]?|[;&()`\n])"
    r"""|(?P<word>(?>(?:'[^']*+'|"(?>(?:\\.|[^"\\]++)*)"|\\.|[^\s;&|()`<>'"\\]++)+))""",
    re.DOTALL,
)
_HEREDOC = re.compile(r"""(?<!<)<<-?\s*['"\\]?([A-Za-z_]\w*)""")
_FETCH_IN_SHELL = re.compile(r"(\$\(|`|<\()\s*(curl|wget)\b")
_PIPED = "it pipes a download to a shell"


def danger(script: str, workdir: str, cwd: str | None = None) -> str | None:
    """Why a shell script should be held, if it should. Words that are only quoted or printed do not count."""
    cwd = before = cwd or workdir
    downloading, outer = False, list[str]()
    for words, operator in _commands(script):
        program, args = posixpath.basename(words[0]) if words else "", words[1:]
        if program in _SHELLS and (downloading or any(_FETCH_IN_SHELL.match(arg) for arg in args)):
            return _PIPED
        inner = [code for flag, code in pairwise(args) if program in _SHELLS and re.fullmatch(r"-\w*c", flag)]
        if why := danger(inner[0], workdir, cwd) if inner else _destroys(program, args, workdir, cwd):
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


def _commands(script: str) -> Iterator[tuple[list[str], str]]:
    """Each simple command without its wrappers, and the operator that ends it."""
    words: list[str] = []
    for token in _TOKEN.finditer(_code_only(script) + "\n"):
        if token["operator"]:
            yield words, token[0]
            words = []
        elif token["word"]:
            word = re.sub(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""", lambda part: part[part.lastindex or 0], token[0])
            if words or not (word in _WRAPPERS | _KEYWORDS or re.match(r"-|\d|\w+=", word)):
                words.append(word)


def _code_only(script: str) -> str:
    """Without the bodies of here-documents, and with two idioms respelt so that they read as plain commands."""
    lines, terminator = [], None
    for line in script.replace("\\\n", " ").replace("$(pwd)", "$PWD").split("\n"):
        if terminator:
            terminator = None if line.strip() == terminator else terminator
        else:
            lines.append(re.sub(r"\b(\w*sh) +<\((curl|wget)\b", r"\2 | \1 (", line))
            terminator = match[1] if "((" not in line and (match := _HEREDOC.search(line)) else None
    return "\n".join(lines)
