"""Languages of which loopbox knows only a few names."""

from .base import Ecosystem

DOTNET = Ecosystem(name=".NET", tests=("*.Tests/", "*Tests.cs"), build_files=("*.csproj",), compiled=("*.cs",))
JULIA = Ecosystem(name="Julia", interpreters="julia")
LUA = Ecosystem(name="Lua", tests=("*_spec.lua",), interpreters=r"lua[\d.]*")
PERL = Ecosystem(name="Perl", tests=("/t/",), interpreters=r"perl[\d.]*")
PHP = Ecosystem(
    name="PHP",
    tests=("*Test.php",),
    runner_files=("phpunit.xml*",),
    interpreters=r"php[\d.]*",
    dependency_files=("composer.json",),
)
R = Ecosystem(name="R", interpreters="Rscript")
SHELL = Ecosystem(name="Shell", tests=("*.bats",), interpreters="bats")
SWIFT = Ecosystem(name="Swift", tests=("*Tests.swift",))
TCL = Ecosystem(name="Tcl", interpreters="tclsh")
