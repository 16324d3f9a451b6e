"""What a person should look at in a patch, whatever its verdict. None of this changes the verdict."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from loopbox.base.secrets import Masker
from loopbox.base.text import encodable, one_line
from loopbox.base.tree import LINK, PROGRAM
from loopbox.images.ecosystems import all_ecosystems, gathered
from loopbox.images.ecosystems.base import Ecosystem, words
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Change, Patch

from .globs import Globs
from .judges import TEST, Judges
from .notes import GRAVITY, Review, ReviewKind
from .results import Judgement
from .spec import Check

_Reason = tuple[ReviewKind, str]

_VERBS = {"added": "adds", "modified": "changes", "deleted": "deletes"}


# In every language. Each adds its own build files and dependency lists.
_SENSITIVE: dict[_Reason, tuple[str, ...]] = {
    ("ci", "a CI workflow"): words(
        """**/.github/workflows/ **/.github/actions/ action.y*ml .gitlab-ci.yml .gitlab/ .circleci/ .buildkite/ .ci/
        .travis.yml Jenkinsfile* azure-pipelines*.yml bitbucket-pipelines.yml .drone.yml .woodpecker* .forgejo/ .gitea/
        appveyor.yml .appveyor.yml cloudbuild.y*ml .readthedocs.y*ml CODEOWNERS"""
    ),
    ("hook", "a hook or git setting"): words(
        """.githooks/ .hooks/ .husky/ .pre-commit-config.yaml lefthook*.y*ml .lefthook* .gitattributes .gitmodules
        .gitconfig .lfsconfig"""
    ),
    ("startup_file", "an editor's or agent's start-up file"): words(
        """.vscode/ *.code-workspace .idea/ .zed/ .devcontainer/ .devcontainer.json .vimrc .exrc .nvim.lua .nvimrc
        .dir-locals.el .claude/ .cursor/ .cursorrules .mcp.json AGENTS.md CLAUDE.md"""
    ),
    ("startup_file", "a shell's start-up file"): words(
        """.envrc .env .env.* .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile config.fish mise.toml
        .mise.toml .tool-versions .gdbinit .pdbrc"""
    ),
}
_BUILD_FILES = words(
    """Makefile makefile GNUmakefile *.mk BUILD *.bazel *.bzl .bazelrc Dockerfile* *.Dockerfile Containerfile
    *compose.y*ml justfile Justfile Taskfile.* *.nix"""
)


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
    dependencies = ("*.lock", *gathered(lambda ecosystem: ecosystem.dependency_files))
    built_from = Globs((*dependencies, "*.proto", *gathered(lambda ecosystem: ecosystem.compiled)))
    named: dict[_Reason, tuple[str, ...]] = {
        **_SENSITIVE,
        ("build", "build configuration"): (*_BUILD_FILES, *gathered(lambda ecosystem: ecosystem.build_files)),
        ("dependencies", "build configuration or a dependency list"): dependencies,
    }
    sensitive = {reason: Globs(globs) for reason, globs in named.items()}
    languages = [(Globs(ecosystem.sources), ecosystem) for ecosystem in all_ecosystems() if ecosystem.sources]
    found = []
    for change in patch.changes:
        path = change.path
        reasons = _by_name(change, judges.get(path), sensitive)
        if stale_build and path in built_from:
            why = "set-up may have built or installed from this file, and no --build does so again"
            reasons.append(("stale_build", why))
        reasons += _by_mode(change, patch, baseline)
        for sources, language in languages if path not in judges and change.new_mode else ():
            reasons += _in_code(language, path, patch, baseline) if path in sources else []
        if reasons:
            kind = min((kind for kind, _ in reasons), key=GRAVITY.index)
            found.append(Review(path=encodable(path), why="; ".join(why for _, why in reasons), kind=kind))
    return tuple(found)


def in_binary_file(secrets: Masker, patch: Patch, baseline: Baseline) -> bool:
    """Whether the patch holds a secret where its text does not show it: git compresses binary files, old and new."""
    if b"\nGIT binary patch\n" not in patch.data:
        return False
    files = (baseline.read(path, side) or b"" for path in patch.paths for side in (None, patch))
    return any(b"\0" in content and secrets.spans(content) for content in files)


def _by_name(change: Change, judge: str | None, sensitive: Mapping[_Reason, Globs]) -> list[_Reason]:
    """`judge` says what the file is to the checks, if anything."""
    verb = _VERBS[change.status]
    if judge:
        return [("test" if judge == TEST else "judge", f"{verb} {judge}")]
    return [(kind, f"{verb} {what}") for (kind, what), globs in sensitive.items() if change.path in globs][:1]


def _by_mode(change: Change, patch: Patch, baseline: Baseline) -> list[_Reason]:
    if change.new_mode == LINK:
        target = (baseline.read(change.path, patch) or b"").decode(errors="replace")
        return [("link", f"a link that leaves the tree: {one_line(target)}")] if _leaves(change.path, target) else []
    return [("executable", "a new executable")] if change.new_mode == PROGRAM and change.old_mode != PROGRAM else []


def _in_code(language: Ecosystem, path: str, patch: Patch, baseline: Baseline) -> list[_Reason]:
    """The code under test runs inside the check. These are the plain signs that it takes an interest."""
    old, new = (baseline.read(path, side) or b"" for side in (None, patch))
    reasons: list[_Reason] = []
    if _only_in(old, new, language.inline_tests):
        reasons.append(("doctest", "changes or removes a doctest"))
    if _only_in(new, old, language.knows_the_runner):
        why = "code that is no test now refers to the test runner, or ends the process abruptly"
        reasons.append(("runner_aware", why))
    return reasons


def _only_in(text: bytes, other: bytes, pattern: bytes | None) -> bool:
    """Whether the pattern finds something in `text` that it does not find in `other`."""
    return pattern is not None and not set(re.findall(pattern, text)) <= set(re.findall(pattern, other))


def _leaves(path: str, target: str) -> bool:
    place = posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).split("/")
    # `a/..` is not where it seems if `a` is itself a link.
    climbs_later = ".." in re.sub(r"^(\.\.?(/+|$))*", "", target).split("/")
    return place[0] in ("", "..") or ".git" in map(str.lower, place) or climbs_later
