"""Go. The names of its tests, `*_test.go` and `testdata/`, are judges in every language."""

from .base import Ecosystem, usual_check

GO = Ecosystem(
    name="Go",
    find_check=usual_check("go.mod", "go test ./..."),
    dependency_files=("go.mod", "go.sum"),
    compiled=("*.go",),
    builders=("go", "gotestsum", "ginkgo"),
)
