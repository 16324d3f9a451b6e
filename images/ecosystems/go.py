"""Go. The names of its tests, `*_test.go` and `testdata/`, are judges in every language.

Its build cache goes by content, so what set-up has compiled can never stand in for a changed file.
"""

import re

from .base import Ecosystem, usual_check
from .project import Project
from .setups import TOOLS, Request, Setup, Step, Toolchain, Way
from .versions import NUMBER, asked_version, toolchain

_MODULES = f"{TOOLS}/go-modules"
_CACHE = ".gocache"
_VARIABLES = {"GOTOOLCHAIN": "local", "GOMODCACHE": f"{_MODULES}/mod", "GOENV": f"{_MODULES}/env"}


def _detect(project: Project, request: Request) -> Setup | None:
    if not project.has("go.mod"):
        return None
    sources = project.matching(r".*\.go")
    with_c = "-race" in request.checks or any(re.search(rb'(?m)^import "C"', project.read(p) or b"") for p in sources)
    settings = f'go env -w GOCACHE="$PWD/{_CACHE}"'
    lists = {path: project.read(path) or b"" for path in project.matching(r"(.*/)?go\.(mod|sum|work|work\.sum)")}
    download = "" if project.has("vendor/modules.txt") else " && go mod download"
    steps = [
        Step(settings + download, lists, saves_image=False, creates=_MODULES, doing="Fetching the modules"),
        # What does not compile may be the very thing to mend.
        Step(
            "go test -exec=true ./... || true", None, [Way("offline")], only_workspace=True, doing="Warming the build"
        ),
    ]
    return Setup(steps, "go.mod", toolchains=[_version(project, "go-cgo" if with_c else "go")])


def _version(project: Project, name: str) -> str:
    """The `go` line is only the oldest that will do."""
    asked = asked_version(project, "go|golang", {".go-version": NUMBER, "go.mod": rf"(?m)^toolchain go{NUMBER}"})
    oldest = re.search(r"(?m)^go 1\.(\d+)", project.text("go.mod"))
    # One download serves all projects that ask for no particular version.
    return f"{name}>=1.{oldest[1]}" if not asked and oldest and int(oldest[1]) > 21 else toolchain(name, asked, 2)


GO = Ecosystem(
    name="Go",
    detect=_detect,
    manifests=("go.mod",),
    markers=("go.mod",),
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
