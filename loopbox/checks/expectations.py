"""Which edits of a test are honest, as far as results and source can tell. Pure."""

import re
from collections import Counter
from collections.abc import Collection

from .matrix import RunMatrix
from .results import Cases, file_of


def went_with_its_name(matrix: RunMatrix, function: str, cases: Collection[str]) -> bool:
    """Whether these cases are gone because the patch removes what they test."""
    removed, now = matrix.edits.removed, matrix.patched.functions.get(function)
    if now is None:
        source, lacks = matrix.edits.old.get(function), matrix.unedited.functions.get(function, Cases()).lacks
        return matrix.edits.removes_any(lacks) or not removed.isdisjoint(source.names if source else ())
    # The function stays, and has a case for each name.
    parameters = [case.removeprefix(function) for case in cases]
    return all(rest not in now.states and removed.intersection(re.findall(r"\w+", rest)) for rest in parameters)


def has_new_expectation(matrix: RunMatrix, function: str, broken: int) -> bool:
    """Whether a test, of which the patch breaks so many cases, is edited to expect something else rather than less."""
    before, now = matrix.before.functions[function], matrix.new_form(function)
    if (
        not (now and matrix.old_code)
        or now.passed < before.passed
        or matrix.flaky & {function, matrix.new_id(function)}
    ):
        return False
    on_old_code = matrix.new_form_on_old_code(function)
    contradicted = on_old_code.failed - now.failed if on_old_code else 0
    old, new = matrix.edits.old.get(function), matrix.edits.new.get(matrix.new_id(function))
    # Failing for want of a name, or for asking about one, shows nothing.
    shown = not (matrix.lacks_added_name(function) or (old and new and (new.names - old.names) & matrix.edits.added))
    as_much = bool(old and new and new.assertions >= old.assertions and new.exact >= old.exact)
    if matrix.lacks_removed_name(function):
        return (shown and contradicted > 0) or as_much
    if on_old_code and before.by_id and as_much and not is_the_same(matrix, function):
        contradicted += sum(heirs_of_cases(matrix, function).values())
    if on_old_code and contradicted < broken:
        return False
    return shown or (as_much and not is_the_same(matrix, function))


def heirs_of_cases(matrix: RunMatrix, function: str) -> dict[str, int]:
    """How many of its cases may have moved to each other function, as from `test_valid` to `test_invalid`."""
    own, found = matrix.new_id(function), {}
    for name, on_old_code in matrix.old_code.functions.items() if matrix.old_code else ():
        now, beside = matrix.patched.functions.get(name), file_of(name) == file_of(own)
        if beside and name != own and now and on_old_code.failed > now.failed and name not in matrix.flaky:
            more_cases = len(now.states) - len(matrix.known[name].states) if name in matrix.known else len(now.states)
            if matrix.edits.tests_the_same(function, name) and not matrix.lacks_added_name(name):
                found[name] = max(0, min(more_cases, on_old_code.failed - now.failed))
    return found


def is_the_same(matrix: RunMatrix, function: str) -> bool:
    """Whether the patch leaves a test's source as it was, apart from its name and its file's imports."""
    old, new = matrix.edits.old.get(function), matrix.edits.new.get(matrix.new_id(function))
    return bool(old and new and old.meaning == new.meaning)


def was_fitted(matrix: RunMatrix, function: str) -> bool:
    """Whether a failing test was edited to fit the new code. It was not if the old code passes its new form too."""
    now, on_old_code = matrix.new_form(function), matrix.new_form_on_old_code(function)
    return not (now and on_old_code and on_old_code.failed <= now.failed)


def regrouped(matrix: RunMatrix, lost: Counter[str], gained: Counter[str], *, anywhere: bool) -> set[str]:
    """The functions with `lost` cases whose work goes on in other tests. With `anywhere`, any other test will do.

    Those cases pass on the new code, so all that matters is that no less is tested from now on.
    """
    edits = matrix.edits
    before, after = (sum(test.assertions for test in side.tests.values()) for side in (edits.old, edits.new))
    # Merged tests have fewer cases and as many assertions. So has a shortened list of parameters, which is no merge.
    merged = 0 < before <= after and not any((now := matrix.new_form(old)) and now.by_id for old in lost)
    if lost.total() > gained.total() and not merged:
        return set()
    passing = (name for name, now in matrix.patched.functions.items() if now.passed)
    heirs = [name for name in passing if name in gained or edits.rewritten(name)] if lost else []
    return {old for old in lost if any(anywhere or edits.tests_the_same(old, new) for new in heirs)}
