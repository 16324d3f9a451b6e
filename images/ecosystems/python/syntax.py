"""Python source as a tree."""

import ast
import warnings
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MOST_BYTES = 2 * 1024**2


def parsed(source: bytes) -> ast.Module | None:
    """None if it is too large, or this Python cannot parse it."""
    if len(source) > _MOST_BYTES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def name_of(node: ast.AST | None) -> str:
    """Of a variable, an attribute or a parameter. Empty for anything else."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
            return name
    return ""


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """All the nodes below it, except those inside another function or class."""
    nodes = list(ast.iter_child_nodes(scope))
    for node in nodes:  # grows
        yield node
        nodes += () if isinstance(node, Function | ast.ClassDef | ast.Lambda) else ast.iter_child_nodes(node)
