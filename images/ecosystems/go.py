"""Go. The names of its tests, `*_test.go` and `testdata/`, are judges in every language.

Its build cache goes by content, so what set-up has compiled can never stand in for a changed file.
"""

import re
from collections.abc import Iterable

from loopbox.workspaces.store.objects import folders_of

from .base import Ecosystem, usual_check
from .project import Project, in_folder, within
from .setups import TOOLS, Request, Setup, Step, Toolchain, Way
from .versions import NUMBER, asked_version, toolchain

_MODULES = f"{TOOLS}/go-modules"
_CACHE = ".gocache"
_VARIABLES = {"GOTOOLCHAIN": "local", "GOMODCACHE": f"{_MODULES}/mod", "GOENV": f"{_MODULES}/env"}


def _modules(project: Project) -> list[str]:
    """`./...` stops at the next module, so one further down is taken too if it has tests, and any go.work uses it."""
    outer, below = project.outermost("go.mod"), project.holding("go.mod")
    if not below:
        return outer
    tested = folders_of(project.matching(r".*_test\.go"))
    used = {within(".", word) for word in re.findall(r'[^\s"()]+', re.sub("//.*", "", project.text("go.work")))}
    inner = (one for one in below if one in tested and (one in used or not used))
    return list(dict.fromkeys([*outer, *inner]))


def _detect(project: Project, request: Request) -> Setup | None:
    """For all modules at once, since they can name one another. An inner one is left out unless a check names it."""
    outer = project.outermost("go.mod")
    modules = [one for one in _modules(project) if one in outer or one in request.checks]
    if not modules:
        return None

    def in_each(command: str, folders: list[str]) -> list[str]:
        return [command if folder == "." else f"({in_folder(folder, command)})" for folder in folders]

    sources = project.matching(r".*\.go")
    with_c = "-race" in request.checks or any(re.search(rb'(?m)^import "C"', project.read(p) or b"") for p in sources)
    lists = {path: project.read(path) or b"" for path in project.matching(r"(.*/)?go\.(mod|sum|work|work\.sum)")}
    fetched = [folder for folder in modules if not project.has(within(folder, "vendor/modules.txt"))]
    fetch = " && ".join([f'go env -w GOCACHE="$PWD/{_CACHE}"', *in_each("go mod download", fetched)])
    # What does not compile may be the very thing to mend.
    warm = "; ".join(in_each("go test -exec=true ./... || true", modules))
    steps = [
        Step(fetch, lists, saves_image=False, creates=_MODULES, doing="Fetching the modules"),
        Step(warm, None, [Way("offline")], only_workspace=True, doing="Warming the build"),
    ]
    manifests = [within(folder, "go.mod") for folder in modules]
    version = _version(project.inside(modules[0]), map(project.text, manifests), "go-cgo" if with_c else "go")
    return Setup(steps, ", ".join(manifests), toolchains=[version])


def _version(first: Project, manifests: Iterable[str], name: str) -> str:
    """What the first module asks for, if that will do for all. A `go` line is only the oldest that will."""
    asked = asked_version(first, "go|golang", {".go-version": NUMBER, "go.mod": rf"(?m)^toolchain go{NUMBER}"})
    oldest = max((int(minor) for text in manifests for minor in re.findall(r"(?m)^go 1\.(\d{1,4})", text)), default=0)
    if asked and not ((minor := re.match(r"1\.(\d{1,4})", asked)) and int(minor[1]) < oldest):
        return toolchain(name, asked, 2)
    # One download serves all projects that ask for no particular version.
    return f"{name}>=1.{oldest}" if oldest > 21 else name


GO = Ecosystem(
    name="Go",
    detect=_detect,
    manifests=("go.mod",),
    markers=("go.mod",),
    modules=_modules,
    programs="go|gotestsum",
    find_check=usual_check("go.mod", "go test ./..."),
    toolchains=(
        # conda-forge's plain one looks for a C compiler that only the other brings.
        Toolchain("go", "go version", variables={**_VARIABLES, "CGO_ENABLED": "0"}),
        Toolchain("go-cgo", "command -v gcc >/dev/null && go version", variables={**_VARIABLES, "CGO_ENABLED": "1"}),
    ),
    caches=(f"{_CACHE}/",),
    dependency_files=("go.mod", "go.sum", "go.work"),
    compiled=("*.go",),
    builders=("go", "gotestsum", "ginkgo"),
)
