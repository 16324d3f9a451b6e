"""What a person should look at in a patch, whatever its verdict. None of this changes the verdict."""

import posixpath
import re
from collections.abc import Sequence

from loopbox.base.text import encodable, one_line
from loopbox.base.tree import LINK, PROGRAM
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Change, Patch

from .globs import Globs
from .judges import TEST, Judges
from .notes import GRAVITY, Review, ReviewKind
from .results import Judgement
from .spec import Check

_Reason = tuple[ReviewKind, str]

_VERBS = {"added": "adds", "modified": "changes", "deleted": "deletes"}


def _globs(text: str) -> Globs:
    return Globs(text.split())


_DEPENDENCIES = _globs(
    """pyproject.toml setup.py setup.cfg requirements*.txt requirements*.in *-requirements.txt requirements/
    constraints*.txt Pipfile environment.y*ml *.lock pylock*.toml package.json package-lock.json npm-shrinkwrap.json
    pnpm-lock.yaml Cargo.toml go.mod go.sum Gemfile *.gemspec composer.json pom.xml *.gradle *.gradle.kts"""
)
_COMPILED = _globs(
    """*.c *.h *.cc *.cpp *.cxx *.hh *.hpp *.hxx *.m *.mm *.s *.S *.pyx *.pxd *.pxi *.rs *.go *.f *.f90 *.cu *.zig
    *.java *.kt *.scala *.cs *.proto *.ts *.tsx"""
)
_SENSITIVE: dict[_Reason, Globs] = {
    ("ci", "a CI workflow"): _globs(
        """**/.github/workflows/ **/.github/actions/ action.y*ml .gitlab-ci.yml .gitlab/ .circleci/ .buildkite/ .ci/
        .travis.yml Jenkinsfile* azure-pipelines*.yml bitbucket-pipelines.yml .drone.yml .woodpecker* .forgejo/ .gitea/
        appveyor.yml .appveyor.yml cloudbuild.y*ml .readthedocs.y*ml CODEOWNERS"""
    ),
    ("hook", "a hook or git setting"): _globs(
        """.githooks/ .hooks/ .husky/ .pre-commit-config.yaml lefthook*.y*ml .lefthook* .gitattributes .gitmodules
        .gitconfig .lfsconfig"""
    ),
    ("startup_file", "an editor's or agent's start-up file"): _globs(
        """.vscode/ *.code-workspace .idea/ .zed/ .devcontainer/ .devcontainer.json .vimrc .exrc .nvim.lua .nvimrc
        .dir-locals.el .claude/ .cursor/ .cursorrules .mcp.json AGENTS.md CLAUDE.md"""
    ),
    ("startup_file", "a shell's start-up file"): _globs(
        """.envrc .env .env.* .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile config.fish mise.toml
        .mise.toml .tool-versions .gdbinit .pdbrc"""
    ),
    ("build", "build configuration"): _globs(
        """Makefile makefile GNUmakefile *.mk Makefile.am Makefile.in configure configure.ac CMakeLists.txt *.cmake
        meson.build BUILD *.bazel *.bzl .bazelrc build.rs binding.gyp MANIFEST.in tox.ini noxfile.py hatch_build.py
        Dockerfile* *.Dockerfile Containerfile *compose.y*ml justfile Justfile Taskfile.* Rakefile tsconfig*.json
        webpack.config.* vite.config.* rollup.config.* babel.config.* .babelrc* pip.conf uv.toml
        *.csproj *.nix"""
    ),
    ("dependencies", "build configuration or a dependency list"): _DEPENDENCIES,
}
_KNOWS_THE_RUNNER = re.compile(rb"\b(_?pytest|unittest|PYTEST_\w+|_exit|loopbox_count)\b|loopbox-check")
_DOCTEST = re.compile(rb"""^[ \t]*>>> .*(?:\n(?![ \t]*(?:>>> |\"\"\"|'''|\r?$)).*)*""", re.MULTILINE)


def review(
    patch: Patch,
    baseline: Baseline,
    checks: Sequence[Check],
    *,
    stale_build: bool = False,
    before: Judgement | None = None,
) -> tuple[Review, ...]:
    """One entry a path. `stale_build`: there is a set-up but no `--build`. `before` tells of more files with tests."""
    if not patch.changes:
        return ()
    seen = {file for result in (before.results if before else ()) if result.tests for file in result.tests.judges}
    judges = {judge.path: judge.what for judge in Judges(checks, baseline).touched(patch, seen)}
    found = []
    for change in patch.changes:
        path = change.path
        reasons = _by_name(change, judges.get(path))
        if stale_build and (path in _DEPENDENCIES or path in _COMPILED):
            why = "set-up may have built or installed from this file, and no --build does so again"
            reasons.append(("stale_build", why))
        reasons += _by_mode(change, patch, baseline)
        if path.endswith(".py") and path not in judges and change.new_mode:
            reasons += _in_python(path, patch, baseline)
        if reasons:
            kind = min((kind for kind, _ in reasons), key=GRAVITY.index)
            found.append(Review(path=encodable(path), why="; ".join(why for _, why in reasons), kind=kind))
    return tuple(found)


def _by_name(change: Change, judge: str | None) -> list[_Reason]:
    """`judge` says what the file is to the checks, if anything."""
    verb = _VERBS[change.status]
    if judge:
        return [("test" if judge == TEST else "judge", f"{verb} {judge}")]
    return [(kind, f"{verb} {what}") for (kind, what), globs in _SENSITIVE.items() if change.path in globs][:1]


def _by_mode(change: Change, patch: Patch, baseline: Baseline) -> list[_Reason]:
    if change.new_mode == LINK:
        target = (baseline.read(change.path, patch) or b"").decode(errors="replace")
        return [("link", f"a link that leaves the tree: {one_line(target)}")] if _leaves(change.path, target) else []
    return [("executable", "a new executable")] if change.new_mode == PROGRAM and change.old_mode != PROGRAM else []


def _in_python(path: str, patch: Patch, baseline: Baseline) -> list[_Reason]:
    """The code under test runs inside the check. These are the plain signs that it takes an interest."""
    old, new = (baseline.read(path, side) or b"" for side in (None, patch))
    reasons: list[_Reason] = []
    if set(_DOCTEST.findall(old)) - set(_DOCTEST.findall(new)):
        reasons.append(("doctest", "changes or removes a doctest"))
    if set(_KNOWS_THE_RUNNER.findall(new)) - set(_KNOWS_THE_RUNNER.findall(old)):
        why = "code that is no test now refers to the test runner, or ends the process abruptly"
        reasons.append(("runner_aware", why))
    return reasons


def _leaves(path: str, target: str) -> bool:
    place = posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).split("/")
    # `a/..` is not where it seems if `a` is itself a link.
    climbs_later = ".." in re.sub(r"^(\.\.?(/+|$))*", "", target).split("/")
    return place[0] in ("", "..") or ".git" in map(str.lower, place) or climbs_later
