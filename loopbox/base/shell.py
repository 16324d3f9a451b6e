"""Read shell text as a list of simple commands, without running it. Any text can be read, so it is a best effort."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh", "ksh"})
_KEYWORDS = {"!", "{", "if", "then", "else", "elif", "do", "while", "until"}
_WRAPPERS = {"busybox", "command", "env", "exec", "nice", "nohup", "stdbuf", "sudo", "time", "timeout", "xargs"}
_WRAPPERS |= {"xvfb-run"}
_THEIR_ARGUMENTS = re.compile(r"\w+=|-|\d[\d.]*[smhd]?$")
_TOKEN = re.compile(
    r"#[^\n]*"
    r"|(?P<redirection>\d*+[<>]++(?:&\d*|-)?)"
    r"|(?P<operator>\|[|&]?|[;&()`\n])"
    r"""|(?P<word>(?>(?:'[^']*+'|"(?>(?:\\.|[^"\\]++)*)"|\\.|[^\s;&|()`<>'"\\]++)+))""",
    re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""", re.DOTALL)


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    """Without their quotes. The file of a redirection is one of them."""
    redirections: list[str] = field(default_factory=list)
    operator: str = ""
    """What ends it: `|`, `||`, `|&`, `;`, `&`, a bracket, a backquote or a newline. `&&` is two."""
    stdin: str = ""
    """The text of its here-document."""


def commands(script: str) -> list[Command]:
    """A command is empty where two operators meet."""
    text, found = script.replace("\\\n", " ") + "\n", [Command()]
    awaited: list[tuple[Command, str]] = []
    position, heredoc, arithmetic = 0, False, False
    while token := _TOKEN.search(text, position):
        command, position = found[-1], token.end()
        if token["word"]:
            word = _QUOTED.sub(_unquoted, token[0])
            if heredoc:
                awaited.append((command, word))
            else:
                command.words.append(word)
        elif token["redirection"]:
            command.redirections.append(token[0])
        elif token["operator"]:
            command.operator = token[0]
            found.append(Command())
        if token[0] == "\n":
            for reader, last_line in awaited:
                reader.stdin, position = _until(text, position, last_line)
            awaited, arithmetic = [], False
        # In `$((1 << n))`, `<<` is a shift.
        arithmetic = arithmetic or text.startswith("((", token.start())
        heredoc = token[0] in ("<<", "<<-") and not arithmetic
    return found[:-1]


def _unquoted(part: re.Match[str]) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", part[2]) if part[2] else part[part.lastindex or 0]


def _until(text: str, start: int, last_line: str) -> tuple[str, int]:
    end = re.compile(rf"^[ \t]*{re.escape(last_line)}[ \t\r]*\n", re.MULTILINE).search(text, start)
    return (text[start : end.start()], end.end()) if end else (text[start:], len(text))


def unwrapped(words: Sequence[str]) -> list[str]:
    """`if A=1 timeout 60 env -i pytest` runs `pytest`."""
    for index, word in enumerate(words):
        if not (word in _KEYWORDS or posixpath.basename(word) in _WRAPPERS or _THEIR_ARGUMENTS.match(word)):
            return list(words[index:])
    return []


def inner_scripts(words: Sequence[str], stdin: str = "") -> Iterator[str]:
    """The code that a command hands to a shell, after `-c` or as a here-document."""
    if words and posixpath.basename(words[0]) in SHELLS:
        code = [word for flag, word in pairwise(words) if re.fullmatch(r"-[a-zA-Z]*c", flag)]
        yield from code[:1] or filter(None, [stdin])
