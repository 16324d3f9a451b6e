"""Languages of which loopbox knows only a few names."""

from .base import Ecosystem

DOTNET = Ecosystem(
    name=".NET", tests=("*.Tests/", "*Tests.cs"), build_files=("*.csproj",), compiled=("*.cs",), builders=("dotnet",)
)
JULIA = Ecosystem(name="Julia", interpreters="julia", interpreted=("*.jl",))
LUA = Ecosystem(name="Lua", tests=("*_spec.lua",), interpreters=r"lua[\d.]*", interpreted=("*.lua",))
PERL = Ecosystem(name="Perl", tests=("/t/",), interpreters=r"perl[\d.]*", interpreted=("*.pl", "*.pm"))
PHP = Ecosystem(
    name="PHP",
    tests=("*Test.php",),
    runner_files=("phpunit.xml*",),
    interpreters=r"php[\d.]*",
    dependency_files=("composer.json",),
    interpreted=("*.php",),
)
R = Ecosystem(name="R", interpreters="Rscript", interpreted=("*.R",))
SHELL = Ecosystem(name="Shell", tests=("*.bats",), interpreters="bats", interpreted=("*.sh", "*.bash"))
SWIFT = Ecosystem(name="Swift", tests=("*Tests.swift",), compiled=("*.swift",), builders=("swift",))
TCL = Ecosystem(name="Tcl", interpreters="tclsh", interpreted=("*.tcl",))
