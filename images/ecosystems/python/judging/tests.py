"""What Python tests lean on: their literals, their imports, and helpers that assert."""

import ast
import re
from collections.abc import Callable, Collection, Iterator

from loopbox.images.ecosystems.python.syntax import Function, name_of, own_nodes, parsed

_MOST_PARTS = 30
_HELPERS_FILE = re.compile(r"(test|assert)[^/]*(/__init__\.py)?$")


def nodes_of_tests(tree: ast.Module, names: Collection[str] | None = None) -> Iterator[list[ast.AST]]:
    """The nodes of each test, with those of the functions and data of its file that it uses."""
    members: dict[str, list[ast.AST]] = {}
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    for scope in (tree, *classes):
        for node in own_nodes(scope):
            if isinstance(node, Function):
                members.setdefault(node.name, []).append(node)
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.With):
                for name in {name_of(n) for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Store)}:
                    members.setdefault(name, []).append(node)
    shared = [node for name in ("setUp", "setUpClass", "setup_method") for node in members.get(name, ())]
    for name, found in members.items():
        for test in found if (name.startswith("test") if names is None else name in names) else ():
            parts, nodes = [test, *shared], list[ast.AST]()
            for part in parts:  # grows
                nodes += (below := list(ast.walk(part)))
                used = (one for word in dict.fromkeys(map(name_of, below)) if word for one in members.get(word, ()))
                parts += [one for one in used if one not in parts][: max(0, _MOST_PARTS - len(parts))]
            yield nodes


def imports_beside(source: bytes, wanted: Callable[[str], bool]) -> set[str] | None:
    if (tree := parsed(source)) is None:
        return None
    imported: dict[str, set[str]] = {}
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            dotted = f"{getattr(node, 'module', None) or ''}.{alias.name}".strip(".")
            imported.setdefault(alias.asname or alias.name.partition(".")[0], set()).add(dotted)

    def words(nodes: list[ast.AST]) -> set[str]:
        return {n.value if isinstance(n, ast.Constant) and isinstance(n.value, str) else name_of(n) for n in nodes}

    users = [used for used in map(words, nodes_of_tests(tree)) if any(map(wanted, used))]
    if not users and any(map(wanted, whole := words(list(ast.walk(tree))))):
        users = [whole]  # A script, or fixtures for other files.
    # A program may also be run by its file's name.
    found = {
        word
        for used in users
        for name in (*used, "*")
        for dotted in imported.get(name, ())
        for word in dotted.split(".")
    }
    return found | {
        word.rpartition("/")[2].removesuffix(".py") for used in users for word in used if word.endswith(".py")
    }


def _without_prose(source: bytes) -> ast.Module | None:
    tree = parsed(source)
    for node in ast.walk(tree) if tree else ():
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [one for one in body if not (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant))]
    return tree


def same_code(old: bytes, new: bytes) -> bool:
    was, now = _without_prose(old), _without_prose(new)
    try:
        return bool(was and now and ast.dump(was) == ast.dump(now))
    except RecursionError:
        return False


def _only_asserts(function: Function) -> bool:
    """It can fail a test, and gives and stores nothing."""
    asserts = False
    for node in own_nodes(function):
        match node:
            case ast.Return(value=ast.expr()) | ast.Yield() | ast.Global():
                return False
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                return False
            case ast.Assert():
                asserts = True
            case ast.Call(func=called) | ast.Raise(exc=called):
                asserts |= bool(re.match(r"assert|fail$", name_of(called), re.IGNORECASE))
    return asserts


def assertion_helpers(path: str, old: bytes, new: bytes) -> set[str]:
    if not re.search(rb"(?i)assert|fail", old) or not (was := _without_prose(old)):
        return set()
    functions = [node for node in ast.walk(was) if isinstance(node, Function) and not node.name.startswith("_")]
    # A method that asserts its precondition and then appends to a list looks the same, so a method must say so.
    helpers = {
        one.name for one in functions if _only_asserts(one) and (one in was.body or one.name.startswith("assert"))
    }
    if _HELPERS_FILE.search(path) or helpers == {one.name for one in functions}:
        return helpers
    # Among other code, `check_age` may be the product's own.
    helpers, now = {name for name in helpers if name.startswith("assert")}, _without_prose(new)
    if not helpers or not now:
        return set()
    for node in (*ast.walk(was), *ast.walk(now)):
        if isinstance(node, Function) and node.name in helpers:
            node.body = []
    try:
        return helpers if ast.dump(was) == ast.dump(now) else set()
    except RecursionError:
        return set()
