"""Which lines of a Python file can run."""

import ast
from collections.abc import Iterator

from loopbox.images.ecosystems.python.syntax import parsed

_Clause = ast.stmt | ast.ExceptHandler | ast.match_case


def statements(source: bytes) -> dict[int, range] | None:
    if (tree := parsed(source)) is None:
        return None
    found: dict[int, range] = {}
    try:
        for line, span in _statements(tree):
            known = found.get(line, span)
            found[line] = range(min(known.start, span.start), max(known.stop, span.stop))
    except RecursionError:
        return None
    return found


def _statements(parent: ast.AST) -> Iterator[tuple[int, range]]:
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, _Clause) or _does_nothing(node):
            continue
        if isinstance(parent, ast.If) and node in parent.body and _is_for_type_checkers(parent.test):
            continue
        head = node.pattern if isinstance(node, ast.match_case) else node
        children = list(ast.iter_child_nodes(node))
        own = [child for child in children if not isinstance(child, _Clause)]
        parts = [part for child in own for part in ast.walk(child)] if own != children else [node]
        ends = [end for part in parts if (end := getattr(part, "end_lineno", None))]
        first = min(part.lineno for part in (head, *getattr(node, "decorator_list", ())))
        yield head.lineno, range(first, max([head.lineno, *ends]) + 1)
        yield from _statements(node)


def _does_nothing(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
            return True
        case ast.ImportFrom(module="__future__"):
            return True
    return False


def _is_for_type_checkers(test: ast.expr) -> bool:
    return getattr(test, "id", getattr(test, "attr", None)) == "TYPE_CHECKING"
