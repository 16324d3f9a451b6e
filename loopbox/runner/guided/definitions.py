"""The functions and constants of a source file, found by their first line and their indentation. Pure.

That works for most languages, and for a reply that is cut off or does not compile.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

_NAME = r"([A-Za-z_$][\w$]*[?!]?)"
_NO_KEYWORD = r"(?!(?:if|for|while|switch|catch|return|else|elif|with|new|await|match|assert|raise|function)\b)"
_HEADS = [
    # After a keyword: Python, Rust, Go, Kotlin, JavaScript, Ruby, Perl.
    rf"\s*(?:[a-z]+(?:\(\w+\))? )*?(?:def|fn|func|fun|function|sub)[ *]+(?:\([^()]*\) *|\w+\.)?{_NAME} *(?:[(<\[{{]|$)",
    # A function that is assigned to a name: JavaScript.
    rf"\s*(?:export )?(?:const |let |var |(?:module\.)?exports\.){_NAME}[^=]*= *(?:async )?"
    r"(?:function\b|(?:\(.*\)[^=]*|\w+ )=>)",
    # No keyword, and a brace on the same line: Java, C, sh, a method in JavaScript.
    rf"\s*{_NO_KEYWORD}(?:[\w<>\[\],:*&]+ +)*[*&]*{_NO_KEYWORD}{_NAME}\([^;()'\"]*\)[\w :,<>\[\]]*\{{",
    # At the margin, with the brace on the next line: C.
    rf"{_NO_KEYWORD}(?:[\w<>:*&]+ +)+[*&]*{_NAME}\([\w ,*&<>:\[\]]*\)$",
]
_FUNCTION = re.compile("|".join(_HEADS))
_CONSTANT = re.compile(r"(?:[a-z]+ )*([A-Za-z_]\w*)(?:: [^=]+)? = ")
_GOES_ON = re.compile(r"[)\]{}]|(?:rescue|ensure|where)\b")
_CLOSES = re.compile(r"(?:[})\]]+[;,]?|end)\s*(?:$|#|//)")
_DOCSTRING = re.compile(r"(?s)[ \t]+[rRuU]?(\"{3}|'{3})(.*?)\1[ \t]*\n")
_LONGEST_HEAD = 300


@dataclass(frozen=True)
class Definition:
    name: str
    first: int
    """Its first line, counted from 1. Decorators come before that."""
    text: str
    is_function: bool

    @property
    def last(self) -> int:
        return self.first + self.text.count("\n") - 1

    @property
    def head(self) -> str:
        """At the margin, like `code`."""
        return _parts(self.code)[0]

    @cached_property
    def code(self) -> str:
        """At the margin, and without its docstring, which a model would spend its time on copying."""
        head, _, body = _parts(self.text)
        margin = _indent(head)
        return _each_line(head + body, lambda line: line.removeprefix(margin))

    @property
    def purpose(self) -> str:
        words = _DOCSTRING.match(_parts(self.text)[1])
        return " ".join(re.split(r"\n\s*\n", words[2].strip())[0].split())[:200] if words else ""

    def with_code(self, code: str) -> str:
        """Its text with other code, indented as it is and with its docstring."""
        head, _, body = _parts(code)
        own, other = _indent(_parts(self.code)[2]), _indent(body)
        if own and other and own != other:
            steps = re.compile(rf"^(?:{other})+")
            body = _each_line(body, lambda line: steps.sub(lambda run: own * (len(run[0]) // len(other)), line))
        margin = _indent(self.text)
        head, body = (_each_line(part, lambda line: margin + line) for part in (head, body))
        return head + (_parts(self.text)[1] if body else "") + body


def definitions(source: str) -> list[Definition]:
    lines, found = source.removesuffix("\n").split("\n"), []
    for number, line in enumerate(lines):
        if len(line) < _LONGEST_HEAD and (head := _FUNCTION.match(line) or _CONSTANT.match(line)):
            text = "".join(f"{one}\n" for one in lines[number : _end(lines, number)])
            found.append(Definition(next(filter(None, head.groups())), number + 1, text, head.re is _FUNCTION))
    return found


def around(found: list[Definition], line: int) -> Definition | None:
    """The innermost."""
    return next((one for one in reversed(found) if one.first <= line <= one.last), None)


def _end(lines: list[str], start: int) -> int:
    """The index after a definition's last line: its closing bracket, or the last that is indented further."""
    margin, end, in_text = _depth(lines[start]), start + 1, _toggles(lines[start])
    for number in range(start + 1, len(lines)):
        line = lines[number]
        if not line.strip() or (not in_text and line.lstrip().startswith(("#", "//"))):
            continue
        if not in_text and _depth(line) <= margin:
            if _depth(line) == margin and _CLOSES.match(line.lstrip()):
                return number + 1
            if _depth(line) < margin or not _GOES_ON.match(line.lstrip()):
                break
        end, in_text = number + 1, in_text ^ _toggles(line)
    return end


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _toggles(line: str) -> bool:
    """Whether it opens or closes a string of several lines."""
    return (line.count('"""') + line.count("'''")) % 2 == 1


def _parts(text: str) -> tuple[str, str, str]:
    """The head, up to the line on which its brackets close; the docstring; and the body."""
    end = depth = 0
    for line in text.split("\n"):
        end, depth = min(end + len(line) + 1, len(text)), depth + line.count("(") - line.count(")")
        if depth <= 0:
            break
    docstring = _DOCSTRING.match(text, end)
    return text[:end], docstring[0] if docstring else "", text[docstring.end() if docstring else end :]


def _indent(text: str) -> str:
    first = next((line for line in text.split("\n") if line.strip()), "")
    return first[: _depth(first)]


def _each_line(text: str, change: Callable[[str], str]) -> str:
    """Blank lines stay, and so do those inside a string."""
    lines, in_text = [], False
    for line in text.split("\n"):
        lines.append(line if in_text or not line.strip() else change(line))
        in_text ^= _toggles(line)
    return "\n".join(lines)
