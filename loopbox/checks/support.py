"""Changes to what only tests use, where no name makes a judge of it: data files of cases, and helpers that assert."""

from collections.abc import Collection

from loopbox.images.ecosystems import gathered
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.ignore import match
from loopbox.workspaces.patch import Patch

from .filetypes import is_code, is_prose, language_of
from .references import References

DATA = "data that only tests read"
HELPER = "an assertion helper that only tests use"


def support_in(paths: Collection[str], patch: Patch, baseline: Baseline, references: References) -> dict[str, str]:
    """Those of the changed `paths` that are test support, and what each is."""
    found = {}
    # People and tools read these, whatever a test does with them.
    public = "\n".join(("README*", *gathered(lambda ecosystem: (*ecosystem.dependency_files, *ecosystem.build_files))))
    for path in paths:
        if (old := baseline.read(path)) is None and is_code(path):
            continue
        if language := language_of(path):
            new = baseline.read(path, patch) or b""
            helpers = language.assertion_helpers(path, old or b"", new)
            if helpers and not language.same_code(old or b"", new) and references.are_assertion_helpers(helpers, path):
                found[path] = HELPER
        elif not is_code(path) and not match(public, path, False) and references.is_case_data(path):
            found[path] = DATA
    return found


def only_support(paths: Collection[str], patch: Patch, baseline: Baseline, references: References) -> bool:
    """Whether test support is among the changed `paths`, and the rest can change no test's result."""
    support = support_in(paths, patch, baseline, references)
    return bool(support) and all(path in support or _is_idle(path, patch, baseline, references) for path in paths)


def _is_idle(path: str, patch: Patch, baseline: Baseline, references: References) -> bool:
    if language := language_of(path):
        return language.same_code(*(baseline.read(path, side) or b"" for side in (None, patch)))
    notes = is_prose(path) or match("*.txt\n[A-Z][A-Z][A-Z]*", path, False)
    return bool(notes) and not (is_code(path) or references.tests_name(path) or references.product_names(path))
