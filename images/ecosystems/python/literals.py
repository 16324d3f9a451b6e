"""The values that a script such as setup.py spells out. It is parsed, and never run, so what it computes is unknown."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from loopbox.images.ecosystems.project import Parsed

from .syntax import parsed

_MOST_ITEMS = 2000
_MOST_STEPS = 200_000


class Script:
    def __init__(self, source: bytes) -> None:
        self.tree = parsed(source) or ast.Module([], [])
        self._names: dict[str, Any] = {}
        self._steps = 0
        for statement in _unconditional(self.tree.body):
            self._assign(statement)

    def argument(self, name: str) -> Parsed:
        """The first value that is given under this name, as a keyword or as the key of a dict."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.keyword) and node.arg == name and (value := self.value(node.value)):
                return Parsed(value)
        tables = (table for table in self._names.values() if isinstance(table, dict) and table.get(name))
        return Parsed(next(tables, {}).get(name))

    def value(self, node: ast.AST | None, depth: int = 30) -> Any:
        """None where it is unknown. A list leaves such items out."""
        self._steps += 1
        if not depth or self._steps > _MOST_STEPS:
            return None

        def of(inner: ast.AST | None) -> Any:
            return self.value(inner, depth - 1)

        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name):
                return self._names.get(name)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self.items(items, depth - 1)
            case ast.Dict(keys, values):
                return {
                    key: of(value) for key, value in zip(map(of, keys), values, strict=True) if isinstance(key, str)
                }
            case ast.Call(ast.Name("dict"), _, keywords):
                return {keyword.arg: of(keyword.value) for keyword in keywords if keyword.arg}
            case ast.Subscript(table, key) if isinstance(known := of(table), dict) and isinstance(name := of(key), str):
                return known.get(name)
            case ast.BinOp(left, ast.Add(), right):
                return _joined(of(left), of(right))
        return None

    def items(self, nodes: Sequence[ast.AST], depth: int = 30, unknown: str | None = None) -> list[str]:
        found: list[Any] = []
        for node in nodes:
            starred = isinstance(node, ast.Starred)
            value = self.value(node.value if isinstance(node, ast.Starred) else node, depth)
            found = (found + (value if starred and isinstance(value, list) else [value or unknown]))[:_MOST_ITEMS]
        return [item for item in found if isinstance(item, str)]

    def _assign(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                self._names[name] = self.value(value)
            case ast.AugAssign(ast.Name(name), ast.Add(), value):
                self._names[name] = _joined(self._names.get(name), self.value(value))
            case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant(str(key)))], value):
                if isinstance(table := self._names.get(name), dict):
                    table[key] = self.value(value)


def _unconditional(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        match statement:
            case ast.FunctionDef(body=inner) | ast.If(ast.Compare(ast.Name("__name__")), inner):
                yield from _unconditional(inner)
            case _:
                yield statement


def _joined(left: Any, right: Any) -> list[str] | None:
    lists = [side for side in (left, right) if isinstance(side, list)]
    return [item for side in lists for item in side][:_MOST_ITEMS] if lists else None
