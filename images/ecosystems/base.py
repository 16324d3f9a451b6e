"""`Ecosystem`: all that loopbox knows of one language. Only `name` is required. Paths are globs, as in .gitignore."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .project import Project
from .setups import Found, Lack, LackKind, NewNeeds, Repair, Request, Setup, ShippedImage, Toolchain

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
"""In the order in which make looks for them."""
Keys = Sequence[tuple[str, ...]]
"""Paths of keys in a TOML or JSON file. For an INI file, each is one word of a section's header."""


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


@dataclass
class Reach:
    """What the checks' command lines run."""

    scripts: set[str] = field(default_factory=set)
    """Paths that are run as the check, whether or not they exist."""
    expected: set[str] = field(default_factory=set)
    """Paths that the output is compared with."""
    test_texts: set[str] = field(default_factory=set)
    """Paths or globs of the documents whose examples are run as tests."""
    programs: set[str] = field(default_factory=set)
    """Names of what is run, from PATH or as a module."""
    folders: set[str] = field(default_factory=set)
    """Where modules are looked for first."""
    targets: set[str] = field(default_factory=set)
    """Paths that, if they existed, would make a make target look done."""
    tasks: set[str] = field(default_factory=set)
    """Names of the tasks that a task runner is asked for."""


class Tasks(NamedTuple):
    """What a task runner does with its arguments."""

    commands: Mapping[str, str]
    """Shell code by the task's name. It is empty for a task that would run if a patch added it."""
    programs: Sequence[str] = ()


@dataclass(frozen=True)
class TestCode:
    """One test, as its source has it."""

    __test__ = False

    line: int
    text: str
    meaning: str
    """Equal if nothing but layout and its own name differs, in it and in the helpers of its file that it uses."""
    names: frozenset[str]
    """All that it mentions."""
    calls: frozenset[str]
    """What it calls, apart from the language's and the runner's own."""
    assertions: int
    exact: int
    """Of the assertions, those that pin a value or an error down."""


@dataclass(frozen=True)
class Outline:
    """What a source file holds."""

    tests: Mapping[str, TestCode] = field(default_factory=dict)
    """By their ids, without the file's path and `::`."""
    defined: frozenset[str] = frozenset()
    """The names that other code can use, the file's own among them."""
    parameters: frozenset[str] = frozenset()


class Sign(NamedTuple):
    """A line of code that takes an interest in its tests."""

    kind: Literal["special_case", "runner_aware"]
    line: int
    why: str


@dataclass(frozen=True)
class Targets:
    """The tests that a patch sets out to pass: those that failed before it, and those that it brings."""

    failing: Sequence[tuple[bytes, Collection[str] | None]] = ()
    """Source files, each with the last names of those tests in it. None if all of the file is one test."""
    brought: Sequence[tuple[bytes, Collection[str] | None]] = ()


@dataclass(frozen=True, kw_only=True)
class Ecosystem:
    name: str

    # Setting a project up.
    detect: Callable[[Project, Request], Setup | None] = lambda project, request: None
    """None if the project is not of this language."""
    manifests: tuple[str, ...] = ()
    """What `detect` reads, in words."""
    markers: tuple[str, ...] = ()
    """The files that make a folder a project. If the top has none, each folder below it that has one is taken."""
    modules: Callable[[Project], Sequence[str]] | None = None
    """Names the folders instead, where a project's command stops at the next one. `detect` then gets only the top."""
    serves_another: Callable[[Project], bool] = lambda project: False
    """Whether it is only an extension that another language builds and tests."""
    programs: str | None = None
    """A regular expression. A check that names such a program says that this part of a mixed project matters."""
    find_check: Callable[[Project], Found | None] = lambda project: None
    image: ShippedImage | None = None
    """None if the default image will do, or none is shipped."""
    toolchains: tuple[Toolchain, ...] = ()
    """Only those that are more than a package of conda-forge's."""
    setup_variables: Mapping[str, str] = field(default_factory=dict)
    setup_files: Mapping[str, Callable[[Project], str]] = field(default_factory=dict)
    """By their path in the box. A set-up command gets each one that it names."""
    versioned_by_tag: Callable[[Project], bool] = lambda project: False
    lacks: Mapping[str, LackKind] = field(default_factory=dict)
    """Regular expressions for a check's output. The group of each is the name of what is missing."""
    repair: Callable[[Project, Lack], Repair | None] = lambda project, lack: None
    """What to install for something that is missing. `detect` is then called again, with that in its request."""
    new_needs: Callable[[Project, Project, Request], NewNeeds | None] | None = None
    """What a patch asks to have installed."""

    # What is no part of a project.
    caches: tuple[str, ...] = ()
    """Never copied unless tracked, and never added by a patch."""
    installed: tuple[str, ...] = ()
    """Copied like any other folder, but a patch adds no new one."""
    cache_marks: tuple[str, ...] = ()
    """A new folder that holds a file of this name is a cache."""

    # Judges.
    tests: tuple[str, ...] = ()
    tests_only_with: Mapping[str, bytes] = field(default_factory=dict)
    """An existing file with such a name is code, unless the regular expression finds a test in it."""
    runner_files: tuple[str, ...] = ()
    """What a test runner loads by itself, in lower case."""
    program_files: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """These judge only when a check runs the program."""
    shared_files: Mapping[str, Callable[[Reach], Keys]] = field(default_factory=dict)
    """Settings files of which only some keys judge, by their name in lower case."""
    stands_in: Callable[[str, bool, Collection[str], Reach], bool] = lambda path, is_link, files, reach: False
    """Whether a new path, beside the baseline's files, would be loaded in the place of a runner or a part of it."""

    outline: Callable[[str, bytes], Outline | None] = lambda path, source: None
    """Reads a file that `sources` matches. None if it cannot be parsed."""
    statements: Callable[[bytes], Mapping[int, range] | None] = lambda source: None
    """The lines of each statement that can run, without its body. The key is the line reported when it runs."""
    with_tests_of: Callable[[bytes, bytes], bytes] = lambda code, other: code
    """A source file, with the tests inside it replaced by those of another version."""
    inline_runners: tuple[str, ...] = ()
    """Programs that run the tests inside source files, and are not watched. If empty, such tests always judge."""

    # Reading a check's command.
    interpreters: str | None = None
    """A regular expression for the programs that run the script they are given."""
    launchers: Mapping[str, str] = field(default_factory=dict)
    """Regular expressions for a command's first one or two words, and the program, if any, that they stand for."""
    module_files: tuple[str, ...] = ()
    """The endings of the file that `-m NAME` runs."""
    search_path: str | None = None
    """The variable that lists folders of modules."""
    task_runners: Mapping[str, Callable[[Sequence[str], Callable[[str], str]], Tasks]] = field(default_factory=dict)
    """By program. Each takes the arguments, and a function that reads a file of the command's folder."""

    # Review.
    dependency_files: tuple[str, ...] = ()
    build_files: tuple[str, ...] = ()
    compiled: tuple[str, ...] = ()
    """Sources that are built before they run. These and `interpreted` are a star and an ending, such as `*.c`."""
    builders: tuple[str, ...] = ()
    """A check that runs one of these programs builds those sources itself."""
    interpreted: tuple[str, ...] = ()
    """Sources that run as they are."""
    sources: tuple[str, ...] = ()
    """The files that `outline`, `with_tests_of` and the next four can read."""
    signs: Callable[[bytes, bytes, Targets, Collection[int]], Sequence[Sign]] = lambda old, new, targets, failed_at: ()
    """What is new in a file. `failed_at` are the lines of the old file that the failures' stacks name."""
    same_code: Callable[[bytes, bytes], bool] = lambda old, new: old == new
    """Whether two versions differ only in comments, documentation and layout."""
    assertion_helpers: Callable[[str, bytes, bytes], Collection[str]] = lambda path, old, new: ()
    """The functions that only assert, if nothing but they and what serves them differs in the two versions."""
    imports_beside: Callable[[bytes, Callable[[str], bool]], Collection[str] | None] = lambda source, wanted: None
    """The words of the imports that a file's tests use, of those tests that hold a wanted name or string."""


def usual_check(manifest: str, command: str) -> Callable[[Project], Found | None]:
    return lambda project: Found(command, manifest) if project.has(manifest) else None
