"""Which edits of a test are honest, as far as results and source can tell. Pure."""

import re
from collections import Counter
from collections.abc import Collection

from .results import Cases
from .square import Square


def went_with_its_name(square: Square, function: str, cases: Collection[str]) -> bool:
    """Whether these cases are gone because the patch removes what they test."""
    removed, now = square.edits.removed, square.patched.functions.get(function)
    if now is None:
        source, lacks = square.edits.old.get(function), square.unedited.functions.get(function, Cases()).lacks
        return square.edits.removes_any(lacks) or not removed.isdisjoint(source.names if source else ())
    # The function stays, and has a case for each name.
    parameters = [case.removeprefix(function) for case in cases]
    return all(rest not in now.states and removed.intersection(re.findall(r"\w+", rest)) for rest in parameters)


def has_new_expectation(square: Square, function: str, broken: int) -> bool:
    """Whether a test, of which the patch breaks so many cases, is edited to expect something else rather than less."""
    before, now = square.before.functions[function], square.new_form(function)
    if (
        not (now and square.old_code)
        or now.passed < before.passed
        or square.flaky & {function, square.new_id(function)}
    ):
        return False
    on_old_code = square.new_form_on_old_code(function)
    contradicted = on_old_code.failed - now.failed if on_old_code else 0
    old, new = square.edits.old.get(function), square.edits.new.get(square.new_id(function))
    # Failing for want of a name, or for asking about one, shows nothing.
    shown = not (square.lacks_added_name(function) or (old and new and (new.names - old.names) & square.edits.added))
    as_much = bool(old and new and new.assertions >= old.assertions and new.exact >= old.exact)
    if square.lacks_removed_name(function):
        return (shown and contradicted > 0) or as_much
    if on_old_code and before.by_id and as_much and not is_the_same(square, function):
        contradicted += sum(heirs_of_cases(square, function).values())
    if on_old_code and contradicted < broken:
        return False
    return shown or (as_much and not is_the_same(square, function))


def heirs_of_cases(square: Square, function: str) -> dict[str, int]:
    """A case with a new expectation may move, as from `test_valid` to `test_invalid`. These could have taken one in."""
    own, found = square.new_id(function), {}
    for name, on_old_code in square.old_code.functions.items() if square.old_code else ():
        now, beside = square.patched.functions.get(name), name.partition("::")[0] == own.partition("::")[0]
        if beside and name != own and now and on_old_code.failed > now.failed and name not in square.flaky:
            more_cases = len(now.states) - len(square.known[name].states) if name in square.known else len(now.states)
            if square.edits.tests_the_same(function, name) and not square.lacks_added_name(name):
                found[name] = max(0, min(more_cases, on_old_code.failed - now.failed))
    return found


def is_the_same(square: Square, function: str) -> bool:
    """In its source, apart from its name and its file's imports."""
    old, new = square.edits.old.get(function), square.edits.new.get(square.new_id(function))
    return bool(old and new and old.meaning == new.meaning)


def was_fitted(square: Square, function: str) -> bool:
    """Of a failing test that passes once it is edited. That is harmless only if the old code passes it too."""
    now, on_old_code = square.new_form(function), square.new_form_on_old_code(function)
    return not (now and on_old_code and on_old_code.failed <= now.failed)


def regrouped(square: Square, lost: Counter[str], gained: Counter[str], *, anywhere: bool) -> set[str]:
    """The functions with `lost` cases whose work goes on in other tests. With `anywhere`, any other test will do.

    Those cases pass on the new code, so all that matters is that no less is tested from now on.
    """
    edits = square.edits
    before, after = (sum(test.assertions for test in side.tests.values()) for side in (edits.old, edits.new))
    # Tests that are made one have fewer cases, and as many assertions. A shorter list of cases has too.
    merged = 0 < before <= after and not any((now := square.new_form(old)) and now.by_id for old in lost)
    if lost.total() > gained.total() and not merged:
        return set()
    passing = (name for name, now in square.patched.functions.items() if now.passed)
    heirs = [name for name in passing if name in gained or edits.rewritten(name)] if lost else []
    return {old for old in lost if any(anywhere or edits.tests_the_same(old, new) for new in heirs)}
