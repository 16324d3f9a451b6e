"""Go. The names of its tests, `*_test.go` and `testdata/`, are judges in every language."""

from .base import Ecosystem

GO = Ecosystem(
    name="Go",
    usual_check="go test ./...",
    dependency_files=("go.mod", "go.sum"),
    compiled=("*.go",),
    builders=("go", "gotestsum", "ginkgo"),
)
