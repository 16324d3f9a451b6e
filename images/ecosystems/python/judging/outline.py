"""What a Python file defines, and what its tests assert."""

import ast
import builtins
import hashlib
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from loopbox.images.ecosystems.base import Outline, TestCode
from loopbox.images.ecosystems.python.syntax import Function, name_of, parsed

_Scope = ast.Module | ast.ClassDef | Function
_ASSERTING = re.compile(r"assert|raises|warns|fail", re.IGNORECASE)
_LOOSE = re.compile(r"assert_?(True|False|Not|IsNot|Greater|Less|IsInstance|called$)|fail", re.IGNORECASE)
_RUNNERS_OWN = re.compile(
    r"assert|raises|warns|fail|skip|approx|parametrize|param|subTest|fixture|xfail", re.IGNORECASE
)
_CATCH_ALL = ("AssertionError", "Exception", "BaseException")
_EXAMPLE = re.compile(r"^[ \t]*>>> .*(?:\n(?![ \t]*(?:>>> |$)).*)*", re.MULTILINE)


def outline(path: str, source: bytes) -> Outline | None:
    if (tree := parsed(source)) is None:
        return None
    module = path.removesuffix(".py").removesuffix("/__init__")
    try:
        tests = {**dict(_tests(tree, source.decode(errors="replace").split("\n"))), **dict(_doctests(tree))}
        defined = {posixpath.basename(module), *_defined(tree)}
    except RecursionError:
        return None
    return Outline(tests, frozenset(defined), frozenset(n.arg for n in ast.walk(tree) if isinstance(n, ast.arg)))


def _members(scope: ast.AST) -> Iterator[ast.AST]:
    """The statements of a scope, those under `if` and `try` too."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            yield node
            yield from () if isinstance(node, _Scope) else _members(node)


def _scopes(scope: _Scope, names: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], _Scope]]:
    yield names, scope
    for node in () if isinstance(scope, Function) else _members(scope):
        if isinstance(node, ast.ClassDef | Function):
            yield from _scopes(node, (*names, node.name))


def _bound(node: ast.AST) -> list[str]:
    match node:
        case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
            return [node.name]
        case ast.Import() | ast.ImportFrom():
            return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
            return [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return []


def _defined(tree: ast.Module) -> Iterator[str]:
    for _, scope in _scopes(tree):
        for node in () if isinstance(scope, Function) else _members(scope):
            yield from _bound(node)
    yield from (n.attr for n in ast.walk(tree) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))


def _tests(tree: ast.Module, lines: Sequence[str]) -> Iterator[tuple[str, TestCode]]:
    scopes = dict(_scopes(tree))
    members = {
        names: {name: node for node in _members(scope) for name in _bound(node) if not _is_import(node)}
        for names, scope in scopes.items()
        if not isinstance(scope, Function)
    }
    for names, test in scopes.items():
        if isinstance(test, Function) and test.name.lower().startswith("test"):
            helpers = _helpers(test, members[()] | members[names[:-1]])
            nodes = [node for part in (test, *helpers) for node in ast.walk(part)]
            own = {name for part in helpers for name in _bound(part)} | set(dir(builtins))
            calls = {_name(node.func) for node in nodes if isinstance(node, ast.Call)} - own - {""}
            exactness = [exact for part in (test, *helpers) for exact in _assertions(part)]
            first = min(node.lineno for node in (test, *test.decorator_list))
            parts = (*test.decorator_list, test.args, *test.body, *helpers)
            yield (
                "::".join(names),
                TestCode(
                    line=first,
                    text="\n".join(lines[first - 1 : test.end_lineno]),
                    meaning=hashlib.sha256(ascii(list(map(ast.dump, parts))).encode()).hexdigest(),
                    names=frozenset(map(_name, nodes)) - {""},
                    calls=frozenset(name for name in calls if not _RUNNERS_OWN.match(name)),
                    assertions=len(exactness),
                    exact=sum(exactness),
                ),
            )


def _is_import(node: ast.AST) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _name(node: ast.AST) -> str:
    match node:
        case ast.alias(name=name) | ast.keyword(arg=str(name)):
            return name
    return name_of(node)


def _helpers(test: Function, nearby: Mapping[str, ast.AST]) -> list[ast.AST]:
    """The functions, fixtures and data of its file that it uses, at any remove."""
    found: list[ast.AST] = [test]
    for part in found:  # grows
        used = dict.fromkeys(nearby.get(_name(node)) for node in ast.walk(part))
        found += [node for node in used if node and node not in found and len(found) < 30]
    return found[1:]


def _assertions(node: ast.AST) -> Iterator[bool]:
    """For each assertion that is reached and can fail, whether it is exact."""
    match node:
        case ast.Assert(test=test):
            yield from _claims(test)
        case ast.Call(func=function, args=args) if _ASSERTING.match(name := _name(function)):
            if len(args) < 2 or ast.dump(args[0]) != ast.dump(args[1]):
                yield not _LOOSE.match(name) and not any(_name(arg) in ("Exception", "BaseException") for arg in args)
        case ast.Try() if any(_name(h.type or ast.Name("Exception")) in _CATCH_ALL for h in node.handlers):
            pass
        case ast.If(test=ast.Constant(value=value)) | ast.While(test=ast.Constant(value=value)) if not value:
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _assertions(child)
                if isinstance(child, ast.Return) and isinstance(node, Function):
                    return


def _claims(test: ast.expr) -> Iterator[bool]:
    match test:
        case ast.Constant():
            pass
        case ast.BoolOp(op=ast.And(), values=values):
            yield from (claim for value in values for claim in _claims(value))
        case ast.BoolOp(values=values) if any(isinstance(value, ast.Constant) for value in values):
            pass
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right]):
            yield from () if ast.dump(left) == ast.dump(right) else [True]
        case _:
            yield False


def _docstring(scope: _Scope) -> ast.Constant | None:
    match scope.body:
        case [ast.Expr(value=ast.Constant(value=str()) as docstring), *_]:
            return docstring
    return None


def _examples(scope: _Scope | None) -> list[str]:
    return _EXAMPLE.findall((scope and ast.get_docstring(scope)) or "")


def _doctests(tree: ast.Module) -> Iterator[tuple[str, TestCode]]:
    """Their ids begin with the module's import name, which is not known here. A dot stands for it."""
    for names, scope in _scopes(tree):
        if (examples := _examples(scope)) and (docstring := _docstring(scope)):
            text, outputs = "\n".join(examples), [re.sub(r"(?m)^\s*(>>>|\.\.\.) .*", "", one) for one in examples]
            checked = [out for one, out in zip(examples, outputs, strict=True) if out.strip() and "+SKIP" not in one]
            yield (
                "." + ".".join(names),
                TestCode(
                    line=docstring.lineno,
                    text=text,
                    meaning=text,
                    names=frozenset(re.findall(r"\w+", text)),
                    calls=frozenset(re.findall(r"(\w+)\(", text)) - set(dir(builtins)),
                    assertions=len(checked),
                    exact=sum("..." not in output for output in checked),
                ),
            )


def with_doctests_of(code: bytes, other: bytes) -> bytes:
    """`code`, with the docstring that `other` has wherever their examples differ."""
    if b">>>" not in code + other or not (tree := parsed(code)) or not (other_tree := parsed(other)):
        return code
    theirs, swaps = dict(_scopes(other_tree)), []
    starts = [0, *(found.end() for found in re.finditer(rb"\r\n|\r|\n", code))]
    starts[0] = len(code) - len(code.removeprefix(b"\xef\xbb\xbf"))
    for names, scope in _scopes(tree):
        twin = theirs.get(names)
        if _examples(scope) == _examples(twin) or not scope.body:
            continue
        wanted = _docstring(twin) if twin else None
        literal = ascii(wanted.value if wanted else "").encode()
        if own := _docstring(scope):
            end = starts[(own.end_lineno or own.lineno) - 1] + (own.end_col_offset or 0)
            swaps.append((starts[own.lineno - 1] + own.col_offset, end, literal))
        else:
            first = scope.body[0]
            line = starts[min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1]
            indent = code[line : line + first.col_offset]
            swaps.append(
                (line + len(indent), line + len(indent), literal + (b"; " if indent.strip() else b"\n" + indent))
            )
    for start, end, literal in sorted(swaps, reverse=True):
        code = code[:start] + literal + code[end:]
    return code
