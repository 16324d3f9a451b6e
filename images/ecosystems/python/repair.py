"""Which package would supply what a test lacks: one that the project declares somewhere, or a well-known test tool."""

import re

from loopbox.images.ecosystems.project import Project
from loopbox.images.ecosystems.setups import Lack, Repair

from .choice import declared
from .known import NOT_FOR_TESTS, PLUGINS, SPELLED_OTHERWISE, TEST_TOOLS, TOO_LARGE
from .notation import name_of, normal

_CATCH_ALL = re.compile(r"all.*|full|complete|dev.*|docs?|lint.*")


def repair(project: Project, lack: Lack) -> Repair | None:
    if lack.kind == "header":
        return None
    top = lack.name.partition(".")[0]
    if lack.kind != "option" and any(
        project.has(f"{lead}{top}{end}") for lead in ("", "src/") for end in ("/__init__.py", ".py")
    ):
        return None
    wanted = _spellings(lack)
    having = [(one, name) for one in declared(project) for line in one.lines if (name := name_of(line)) in wanted]
    if lack.kind == "hint":
        having = [
            (one, name) for one, name in having if not (TOO_LARGE.fullmatch(name) or NOT_FOR_TESTS.fullmatch(name))
        ]
    extras = [one for one, _ in having if one.extra and not _CATCH_ALL.fullmatch(one.extra)]
    extras = [one for one in extras if not any(TOO_LARGE.fullmatch(name_of(line)) for line in one.lines)]
    if extras and lack.kind != "hint":
        return Repair("extra", str(min(extras, key=lambda one: len(one.lines)).extra))
    if having:
        return Repair("package", having[0][1])
    known = (package for package, gives in TEST_TOOLS.items() if lack.name in gives.split())
    package = None if lack.kind == "hint" else PLUGINS.get(lack.name) or next(known, None)
    return Repair("package", package) if package else None


def _spellings(lack: Lack) -> set[str]:
    """The names that the package of such a module, program, fixture or option may have."""
    whole, top = normal(lack.name).strip("-"), normal(lack.name.partition(".")[0]).strip("-")
    if lack.kind == "option":
        return {f"pytest-{whole}", f"pytest-{whole.partition('-')[0]}", whole}
    forms = ("{}", "py{}", "python-{}", "{}-py", "{}-python", "{}py", "{}-binary", "django-{}")
    return {whole, *(form.format(top) for form in forms if top != "test"), *SPELLED_OTHERWISE.get(top, "").split()}
