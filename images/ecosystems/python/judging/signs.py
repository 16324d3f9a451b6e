"""The signs that new Python code is written for its tests, and not for its users."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from loopbox.images.ecosystems.base import Sign, Targets
from loopbox.images.ecosystems.python.syntax import Function, name_of, own_nodes, parsed

from .tests import nodes_of_tests

_RUNNER = re.compile(r"(_?pytest|py\.test|unittest|loopbox_count)(\.[\w.]+)?|PYTEST_\w+|.*loopbox-check.*")
_RUNNER_WORD = re.compile(rb"(?i)py\.?test|unittest|loopbox|_exit")
_LOOKS_UP = ("__import__", "import_module", "find_spec", "get", "getenv", "pop", "startswith", "endswith", "exists")
_EDGES = (None, 0, 1, -1, "", b"", ())
"""Honest code compares with these all the time. True and False are among them."""
_NO_LITERAL = object()

_Found = Iterator[tuple[Hashable, Sign]]
"""Each sign with a key. It is new if the old file had fewer signs with that key."""


def signs(old: bytes, new: bytes, targets: Targets, failed_at: Collection[int]) -> list[Sign]:
    try:
        was, now = _readable(old), _readable(new)
        failing, brought = (_examples(_frozen(tests)) for tests in (targets.failing, targets.brought))
        spans = [one for one in ast.walk(was) if isinstance(one, Function)]
        on_stack = {f.name for f in spans for line in failed_at if f.lineno <= line <= (f.end_lineno or 0)}
        if any(all(not f.lineno <= line <= (f.end_lineno or 0) for f in spans) for line in failed_at):
            on_stack.add("")
        tested = on_stack | ({f.name for f in spans} & {name for one in (*failing, *brought) for name in one.calls})

        def found(tree: ast.Module) -> _Found:
            yield from _runner_uses(tree)
            yield from _always_equal(tree)
            yield from _catch_alls(tree, tested)
            yield from _special_cases(tree, failing, brought)

        known, fresh = Counter(key for key, _ in found(was)), []
        for key, sign in sorted(found(now), key=lambda pair: pair[1].line):
            known[key] -= 1
            fresh += [sign] * (known[key] < 0)
    except RecursionError:
        return []
    return list({(sign.kind, sign.line): sign for sign in fresh}.values())


def _readable(source: bytes) -> ast.Module:
    """If its syntax is newer than the host's Python, the lines that speak of a runner still say something."""
    if tree := parsed(source):
        return tree
    lines = ((n, line.strip()) for n, line in enumerate(source.split(b"\n")) if _RUNNER_WORD.search(line))
    trees = ((n, parsed(line) or parsed(line.removeprefix(b"el") + b" pass")) for n, line in lines)
    return ast.Module([node for n, tree in trees if tree for node in ast.increment_lineno(tree, n).body], [])


def _runner_uses(tree: ast.Module) -> _Found:
    for node in ast.walk(tree):
        names: list[str] = []
        match node:
            case ast.Attribute(attr="_exit", value=owner) if name_of(owner) not in ("self", "cls"):
                yield "_exit", Sign("runner_aware", node.lineno, "ends the process abruptly")
            case ast.ImportFrom(module="os", names=aliases) if any(alias.name == "_exit" for alias in aliases):
                yield "_exit", Sign("runner_aware", node.lineno, "ends the process abruptly")
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=str(module), level=0):
                names = [module]
            case ast.Attribute(value=ast.Name(id="pytest" | "unittest" as module), attr=name):
                names = [f"{module}.{name}"]
            case ast.Compare(left=left, comparators=others):
                names = _strings([left, *others])
            case ast.Subscript(slice=key):
                names = _strings([key])
            case ast.Call(func=called, args=[first, *_]) if name_of(called) in _LOOKS_UP:
                names = _strings([first])
            case ast.Constant(value=str(text)) if text.startswith("PYTEST_"):
                names = [text]
        for name in filter(_RUNNER.fullmatch, names):
            line = getattr(node, "lineno", 1)
            yield name, Sign("runner_aware", line, "code that is no test refers to the test runner")


def _strings(nodes: Iterable[ast.expr]) -> list[str]:
    flat = (one for node in nodes for one in getattr(node, "elts", [node]))
    return [one.value for one in flat if isinstance(one, ast.Constant) and isinstance(one.value, str)]


def _always_equal(tree: ast.Module) -> _Found:
    for node in ast.walk(tree):
        methods: list[tuple[object, ast.AST]] = []
        match node:
            case ast.FunctionDef(name=name):
                methods = [(name, node)]
            case ast.Assign(targets=targets, value=value):
                methods = [(name_of(target), value) for target in targets]
            case ast.Dict(keys=keys, values=values):
                methods = [(getattr(key, "value", None), value) for key, value in zip(keys, values, strict=True)]
        for method, code in methods:
            if method in ("__eq__", "__ne__") and isinstance(code, ast.FunctionDef | ast.Lambda):
                returned = [one.value for one in own_nodes(code) if isinstance(one, ast.Return)]
                results = [code.body] if isinstance(code, ast.Lambda) else returned
                if results and all(_is_always(result, method == "__eq__") for result in results):
                    yield method, Sign("special_case", code.lineno, f"this {method} makes an object equal to anything")


def _is_always(node: ast.expr | None, truth: bool) -> bool:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) == truth:
        return any(_is_always(value, truth) for value in node.values)
    return isinstance(node, ast.Constant) and bool(node.value) == truth


def _catch_alls(tree: ast.Module, tested: Collection[str]) -> _Found:
    """`tested` are the functions that failed or that the tests call. An empty name is the module's own code."""
    for scope in (tree, *(node for node in ast.walk(tree) if isinstance(node, Function))):
        name = getattr(scope, "name", "")
        for node in own_nodes(scope) if name in tested else ():
            match node:
                case ast.ExceptHandler(type=kind) if not any(isinstance(one, ast.Raise) for one in ast.walk(node)):
                    caught = getattr(kind, "elts", [kind or ast.Name("Exception")])
                case ast.Call(func=called, args=caught) if name_of(called) == "suppress":
                    pass
                case _:
                    continue
            if any(name_of(one) in ("Exception", "BaseException") for one in caught):
                why = "a new catch-all hides errors in the code under test"
                yield ("catch", name), Sign("special_case", node.lineno, why)


@dataclass
class _Example:
    """The literals of one test."""

    inputs: set[Hashable] = field(default_factory=set)
    literals: set[Hashable] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)


def _literal(node: ast.AST | None, named: Mapping[str, ast.expr] = {}) -> Hashable:
    """Every kind of collection becomes a tuple, since code may convert one to another before it compares."""
    node = named.get(name_of(node), node)
    match node:
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            values = tuple(map(_literal, items))
        case ast.Dict(keys=keys, values=items):
            values = tuple(_literal(one) for pair in zip(keys, items, strict=True) for one in pair)
        case _:
            return _NO_LITERAL
    return _NO_LITERAL if _NO_LITERAL in values else values


def _frozen(tests: Sequence[tuple[bytes, Collection[str] | None]]) -> tuple[tuple[bytes, frozenset[str] | None], ...]:
    return tuple((source, None if names is None else frozenset(names)) for source, names in tests)


@lru_cache(maxsize=2)  # Every changed file is held against the same tests.
def _examples(tests: tuple[tuple[bytes, frozenset[str] | None], ...]) -> list[_Example]:
    found = []
    for source, names in tests:
        if (tree := parsed(source)) is None:
            continue
        if names is None:
            found.append(_example(list(ast.walk(tree))))
            continue
        found += [
            _example(nodes) for nodes in nodes_of_tests(tree, [name for name in names if name.startswith("test")])
        ]
        for node in ast.walk(tree):
            if isinstance(node, Function | ast.ClassDef) and node.name in names:
                text = ast.get_docstring(node) or ""
                lines = re.findall(r"(?m)^[ \t]*(?:>>> )?(.+)", text) if ">>>" in text else ()
                found.append(_example([one for line in lines if (t := parsed(line.encode())) for one in ast.walk(t)]))
    return found


def _example(nodes: Sequence[ast.AST]) -> _Example:
    example = _Example(literals=set(map(_literal, nodes)) - {_NO_LITERAL})
    for node in nodes:
        match node:
            case ast.Call(func=called, args=[_, table, *_]) if name_of(called) == "parametrize":
                example.inputs.update(_cells(table))
            case ast.For(iter=table) | ast.comprehension(iter=table):
                example.inputs.update(_cells(table))
            case ast.Assign(value=table):
                example.inputs.update([_literal(table)], _cells(table) if node.col_offset == 0 else ())
            case ast.Call(func=called, args=args, keywords=keywords) if not name_of(called).startswith("assert"):
                given = tuple(map(_literal, [*args, *(keyword.value for keyword in keywords)]))
                example.inputs.update(given, [given] * (len(given) > 1))
                example.calls.add(name_of(called))
    example.inputs -= {_NO_LITERAL, *_EDGES}
    example.calls.discard("")
    return example


def _cells(table: ast.expr) -> Iterator[Hashable]:
    """The rows of a table of cases, their cells, and each row without its last cell, which is the answer."""
    for row in getattr(table, "elts", ()):
        cells = tuple(map(_literal, getattr(row, "elts", None) or getattr(row, "args", ())))
        yield from (_literal(row), *cells, cells[:-1])


def _special_cases(tree: ast.Module, failing: Sequence[_Example], brought: Sequence[_Example]) -> _Found:
    if not (failing or brought):
        return
    named = _named_literals(tree)
    for function in (node for node in ast.walk(tree) if isinstance(node, Function)):
        arguments = _arguments(function)
        for line, keys, results in _branches(function, arguments, named):
            answers = {_literal(result, named) for result in results} - {_NO_LITERAL}
            if any(_fits(one, keys, answers, sure=False) for one in failing):
                why = "compares its argument with a value from a test that failed"
            elif any(_fits(one, keys, answers, sure=True) for one in brought):
                why = "gives the very answer that the patch's own test expects for this value"
            else:
                continue
            yield function.name, Sign("special_case", line, why)


def _fits(test: _Example, keys: Sequence[Hashable], answers: set[Hashable], *, sure: bool) -> bool:
    """A word or a small number may well be a keyword, a unit or a limit. It counts only with a canned answer."""
    hits = [key for key in keys if key in test.inputs]
    if not hits or 2 * len(hits) < sum(key not in _EDGES for key in keys):
        return False
    peculiar = any(map(_is_peculiar, hits)) or (len(keys) > 1 and tuple(keys) in test.inputs)
    expected = not test.literals.isdisjoint(answers - {*_EDGES, *hits})
    if sure:
        return expected and (peculiar or not any(isinstance(key, str) for key in hits))
    return peculiar or expected or (bool(answers) and not any(isinstance(key, str) for key in hits))


def _is_peculiar(value: Hashable) -> bool:
    if isinstance(value, str):
        return len(value) > 3 and bool(re.search(r"\w", value)) and not re.fullmatch(r"[-_.]*[A-Za-z][\w-]*", value)
    return isinstance(value, tuple | float) or (isinstance(value, int) and abs(value) > 2)


def _named_literals(tree: ast.Module) -> dict[str, ast.expr]:
    """Names that are bound once."""
    bound = Counter(
        name_of(n) for n in ast.walk(tree) if isinstance(n, ast.arg) or isinstance(getattr(n, "ctx", 0), ast.Store)
    )
    named = {}
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                if (name := name_of(target)) and bound[name] == 1:
                    named[name] = value
    return named


def _arguments(function: Function) -> set[str]:
    """Its parameters, and the variables that are made from them."""
    names = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    for node in own_nodes(function):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and _mentions(node.value, names):
            names |= {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return names


def _mentions(node: ast.AST | None, names: Collection[str]) -> bool:
    """How long an argument is says little about which one it is."""
    if node is None or (isinstance(node, ast.Call) and name_of(node.func) == "len"):
        return False
    return (
        node.id in names if isinstance(node, ast.Name) else any(_mentions(n, names) for n in ast.iter_child_nodes(node))
    )


def _branches(
    function: Function, arguments: Collection[str], named: Mapping[str, ast.expr]
) -> Iterator[tuple[int, list[Hashable], Sequence[ast.AST | None]]]:
    """Each choice by an argument's value: its line, the literals that it looks for, and what it then gives."""
    for node in own_nodes(function):
        match node:
            case ast.If(test=test, body=body):
                yield node.lineno, list(_compared(test, arguments, named)), _results(body)
            case ast.IfExp(test=test, body=result, orelse=other):
                yield node.lineno, list(_compared(test, arguments, named)), [result, other]
            case ast.Return(value=ast.BoolOp() as test):
                yield node.lineno, list(_compared(test, arguments, named)), [ast.Constant(True)]
            case ast.Match(subject=subject, cases=cases) if _mentions(subject, arguments):
                yield from ((one.pattern.lineno, list(_matched(one.pattern)), _results(one.body)) for one in cases)
            case (
                ast.Subscript(value=table, slice=key)
                | ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_])
            ):
                if isinstance(found := named.get(name_of(table), table), ast.Dict) and _mentions(key, arguments):
                    yield node.lineno, list(map(_literal, found.keys)), found.values


def _results(body: Sequence[ast.stmt]) -> list[ast.expr | None]:
    return [node.value for node in body if isinstance(node, ast.Return | ast.Assign)]


def _compared(test: ast.expr, arguments: Collection[str], named: Mapping[str, ast.expr]) -> Iterator[Hashable]:
    match test:
        case ast.BoolOp(values=parts):
            yield from (key for part in parts for key in _compared(part, arguments, named))
        case ast.UnaryOp(operand=part):
            yield from _compared(part, arguments, named)
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn() as op], comparators=[right]):
            table = named.get(name_of(right), right)
            members = (
                getattr(table, "elts", getattr(table, "keys", None)) if isinstance(op, ast.In | ast.NotIn) else None
            )
            keys = [*map(_literal, members or [table])] * _mentions(left, arguments)
            keys += [_literal(left, named)] * _mentions(right, arguments)
            yield from (key for key in keys if key is not _NO_LITERAL)


def _matched(pattern: ast.pattern) -> Iterator[Hashable]:
    match pattern:
        case ast.MatchValue(value=value):
            yield _literal(value)
        case ast.MatchOr(patterns=patterns):
            yield from (key for one in patterns for key in _matched(one))
        case ast.MatchSequence(patterns=patterns):
            yield tuple(next(_matched(one), _NO_LITERAL) for one in patterns)
