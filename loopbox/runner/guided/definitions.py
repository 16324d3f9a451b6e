"""The functions and constants of a source file, found by their first line and their indentation. Pure.

That works for most languages, and for a reply that is cut off or does not compile.
"""

import re
import textwrap
from dataclasses import dataclass

_NAME = r"(?!(?:if|for|while|switch|catch|return|else|elif|with|new|await|match)\b)([A-Za-z_$][\w$]*[?!]?)"
_HEADS = [
    rf"\s*(?:[a-z]+(?:\(\w+\))? )*?(?:def|fn|func|fun|function|sub)[ *]+(?:\([^()]*\) *|\w+\.)?{_NAME}",
    rf"\s*(?:export )?(?:const |let |var |exports\.){_NAME}[^=]*= *(?:async )?(?:function\b|(?:\(.*\)[^=]*|\w+ )=>)",
    rf"\s*(?:[\w<>\[\],:*&]+ +)*[*&]*{_NAME}\([^;'\"=]*\)[\w :,<>\[\]]*\{{",
    rf"(?!assert|return|raise|await)(?:[\w<>:*&]+ +)+[*&]*{_NAME}\([\w ,*&<>:\[\]]*\)$",
]
_FUNCTION = re.compile("|".join(_HEADS))
_CONSTANT = re.compile(r"(?:[a-z]+ )*([A-Za-z_]\w*)(?:: [^=]+)? = ")
_GOES_ON = re.compile(r"[)\]{]|(?:rescue|ensure|where)\b")
_CLOSES = re.compile(r"(?:[})\]]+;?|end)\s*$|\}")
_DOCSTRING = re.compile(r"(?s)(.*?:[ \t]*\n)([ \t]+[rRuU]?(\"{3}|'{3})(.*?)\3[ \t]*\n)")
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
    def indent(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip())]

    @property
    def docstring(self) -> re.Match[str] | None:
        """Its groups are the head of the function, the docstring's lines, the quotes and the words."""
        found = _DOCSTRING.match(self.text)
        return found if found and not re.search(r":[ \t]*\n.", found[1]) else None

    @property
    def code(self) -> str:
        """At the margin, and without its docstring, which a model would spend its time on copying."""
        found = self.docstring
        return textwrap.dedent(found[1] + self.text[found.end() :] if found else self.text)

    @property
    def purpose(self) -> str:
        found = self.docstring
        return " ".join(re.split(r"\n\s*\n", found[4].strip())[0].split())[:200] if found else ""

    def with_code(self, code: str) -> str:
        """Its text with other code, in its place and with its docstring."""
        found = self.docstring
        own, other = (re.search(r"\n([ \t]+)\S", text) for text in (self.code, code))
        if own and other and own[1] != other[1]:
            code = re.sub(rf"(?m)^(?:{other[1]})+", lambda run: own[1] * (len(run[0]) // len(other[1])), code)
        text = textwrap.indent(code, self.indent)
        return re.sub(r":[ \t]*\n", lambda end: end[0] + found[2], text, count=1) if found else text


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
    return (line.count('"""') + line.count("'''")) % 2 == 1
