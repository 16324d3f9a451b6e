"""What a person should look at in a patch, whatever its verdict. None of this changes the verdict."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from loopbox.base.elision import elisions
from loopbox.base.secrets import Masker
from loopbox.base.text import count, encodable, one_line
from loopbox.base.tree import LINK, PROGRAM
from loopbox.images.ecosystems import gathered
from loopbox.images.ecosystems.base import Ecosystem, words
from loopbox.sandbox.policy import Policy
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.ignore import match
from loopbox.workspaces.patch import Change, Patch

from .filetypes import is_code, is_prose, language_of
from .globs import Globs
from .judges import INLINE, TEST, Judges
from .notes import GRAVITY, Review, ReviewKind
from .results import Judgement, seen_judges
from .spec import Check
from .support import support_in
from .targets import failed_at, targets_of

_Reason = tuple[ReviewKind, str]
_OnLine = tuple[ReviewKind, int | None, str]

_VERBS = {"added": "adds", "modified": "changes", "deleted": "deletes"}


# In every language. Each adds its own build files and dependency lists.
_SENSITIVE: dict[_Reason, tuple[str, ...]] = {
    ("owners", "the list of who must review changes"): ("CODEOWNERS",),
    ("ci", "CI configuration"): words(
        """**/.github/workflows/ **/.github/actions/ action.y*ml *.gitlab-ci.yml **/.gitlab/**/*.y*ml .circleci/
        .buildkite/ .ci/ .travis.yml Jenkinsfile* azure-pipelines*.yml bitbucket-pipelines.yml .drone.yml .woodpecker/
        .woodpecker.y*ml **/.forgejo/workflows/ **/.gitea/workflows/ appveyor.yml .appveyor.yml cloudbuild.y*ml
        .readthedocs.y*ml /ci/**/*.y*ml .cirrus.* .tekton/ .semaphore/ .teamcity/ buildspec*.y*ml .builds/ .build.yml"""
    ),
    ("hook", "a hook or git setting"): words(
        """.githooks/ .hooks/ .husky/ .pre-commit-config.yaml lefthook*.y*ml .lefthook* .lefthook/ .gitattributes
        .gitmodules .gitconfig .lfsconfig"""
    ),
    ("startup_file", "an editor's or agent's start-up file"): words(
        """.vscode/ *.code-workspace .idea/ .zed/ .devcontainer/ .devcontainer.json .vimrc .exrc .nvim.lua .nvimrc
        .dir-locals.el .claude/ .cursor/ .cursorrules .mcp.json AGENTS.md CLAUDE.md"""
    ),
    ("startup_file", "a shell's or debugger's start-up file"): words(
        """.envrc .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile config.fish mise.toml .mise.toml
        .tool-versions .gdbinit .pdbrc"""
    ),
    ("startup_file", "a file of variables that tools load"): words(".env .env.* !*.example !*.sample !*.template"),
}
_BUILD_FILES = words(
    """Makefile makefile GNUmakefile *.mk BUILD *.bazel *.bzl .bazelrc Dockerfile* *.Dockerfile Containerfile
    compose.y*ml compose.*.y*ml docker-compose*.y*ml *[-.]compose.y*ml justfile Justfile Taskfile.* *.nix"""
)
_MOST_LINES = 5
"""Notes on single lines, for one file."""


def review(
    patch: Patch,
    baseline: Baseline,
    checks: Sequence[Check],
    *,
    stale_build: bool = False,
    new_dependencies: bool = False,
    before: Judgement | None = None,
    workdir: str = Policy.workdir,
) -> tuple[Review, ...]:
    """A note on what each file is, and notes on its lines.

    `stale_build`: there is a set-up but no `--build`. `new_dependencies`: the patch's are installed all the same.
    """
    if not patch.changes:
        return ()
    results = before.results if before else ()
    known = Judges(checks, baseline, workdir)
    touched = known.touched(patch, seen_judges(results))
    judges = {judge.path: judge.what for judge in touched if judge.what != INLINE}
    support = support_in([path for path in patch.paths if path not in judges], patch, baseline, known.references)
    targets = targets_of(patch, baseline, known, results, [path for path in judges if judges[path] == TEST])
    dependencies = ("*.lock", *gathered(lambda ecosystem: ecosystem.dependency_files))
    not_rebuilt = gathered(lambda one: one.compiled if known.reach.programs.isdisjoint(one.builders) else ())
    built_from = (*(() if new_dependencies else dependencies), "*.proto", *not_rebuilt) if stale_build else ()
    sensitive: dict[_Reason, tuple[str, ...]] = {
        **_SENSITIVE,
        ("build", "build configuration"): (*_BUILD_FILES, *gathered(lambda ecosystem: ecosystem.build_files)),
        ("dependencies", "build configuration or a dependency list"): dependencies,
    }
    found = []
    for change in patch.changes:
        path, judge = change.path, judges.get(change.path)
        reasons = _by_name(change, sensitive)
        # `requirements/test.txt` is better known for what it is than as a test.
        if judge and (judge != TEST or not reasons or known.in_test_folder(path)):
            reasons = [("test" if judge == TEST else "judge", f"{_VERBS[change.status]} {judge}")]
        if path in support:
            reasons.append(("support", f"{_VERBS[change.status]} {support[path]}"))
        if judge != TEST and _is_among(path, built_from):
            why = "set-up may have built or installed from this file, and no --build does so again"
            reasons.append(("stale_build", why))
        if reasons := reasons + _by_mode(change, patch, baseline):
            kind = min((kind for kind, _ in reasons), key=GRAVITY.index)
            found.append(Review(path=encodable(path), why="; ".join(why for _, why in reasons), kind=kind))
        if change.new_mode and change.new_mode != LINK:
            old, new = (baseline.read(path, side) or b"" for side in (None, patch))
            lines = list(islice(_elided(old, new), _MOST_LINES))
            if not judge and (language := language_of(path)):
                lines += language.signs(old, new, targets, failed_at(path, results))[:_MOST_LINES]
                lines += islice(_doctests(language, path, old, new), _MOST_LINES)
            found += [Review(path=encodable(path), kind=kind, line=line, why=why) for kind, line, why in lines]
    return tuple(found)


def runs_when_pushed(path: str) -> bool:
    """Whether a forge, or a colleague's git, would act on this file before anybody has read it."""
    named = (globs for (kind, _), globs in _SENSITIVE.items() if kind in ("ci", "hook"))
    return not is_prose(path) and any(_is_among(path, globs) for globs in named)


def shared_state(patch: Patch, before: Judgement | None) -> list[Review]:
    """For checks that reach a server which the agent reached too."""
    if not (patch.changes and before and before.verdict == "failed") or any(map(is_code, patch.paths)):
        return []
    why = "the patch changes no code, so a pass may come from what was stored on a server that the checks reach too"
    return [Review(path=encodable(patch.paths[0]), kind="support", why=f"{why} (see --service)")]


def in_binary_file(secrets: Masker, patch: Patch, baseline: Baseline) -> bool:
    """Whether the patch holds a secret where its text does not show it: git compresses binary files, old and new."""
    if b"\nGIT binary patch\n" not in patch.data:
        return False
    files = (baseline.read(path, side) or b"" for path in patch.paths for side in (None, patch))
    return any(b"\0" in content and secrets.spans(content) for content in files)


def _by_name(change: Change, sensitive: Mapping[_Reason, Sequence[str]]) -> list[_Reason]:
    # Prose runs nothing, unless an agent reads it.
    reasons = [reason for reason in sensitive if reason[0] == "startup_file" or not is_prose(change.path)]
    named = (reason for reason in reasons if _is_among(change.path, sensitive[reason]))
    return [(kind, f"{_VERBS[change.status]} {what}") for kind, what in islice(named, 1)]


def _is_among(path: str, globs: Sequence[str]) -> bool:
    """Only a glob that ends in a slash stands for a folder: `configure/main.py` is not `configure`."""
    return bool(match("\n".join(globs), path, False)) or path in Globs(glob for glob in globs if glob.endswith("/"))


def _by_mode(change: Change, patch: Patch, baseline: Baseline) -> list[_Reason]:
    if change.new_mode == LINK:
        target = (baseline.read(change.path, patch) or b"").decode(errors="replace")
        return [("link", f"a link that leaves the tree: {one_line(target)}")] if _leaves(change.path, target) else []
    return [("executable", "a new executable")] if change.new_mode == PROGRAM and change.old_mode != PROGRAM else []


def _elided(old: bytes, new: bytes) -> Iterator[_OnLine]:
    for found in elisions(old.decode(errors="replace"), new.decode(errors="replace")) if old else ():
        yield "elided", found.line, f"a placeholder comment stands where {count(found.lost, 'line')} went"


def _doctests(language: Ecosystem, path: str, old: bytes, new: bytes) -> Iterator[_OnLine]:
    if language.with_tests_of(new, old) == new and language.with_tests_of(old, new) == old:
        return
    if old and not language.inline_runners:
        yield "test", None, "changes the tests inside it"
    was, now = (outline.tests if (outline := language.outline(path, one)) else {} for one in (old, new))
    for name, test in was.items():
        if "." in name and name not in now:
            yield "doctest", None, f"removes the doctest of {name.strip('.') or 'the module'}"
        elif "." in name and not set(test.text.split("\n")) <= set(now[name].text.split("\n")):
            yield "doctest", now[name].line, "changes a doctest"


def _leaves(path: str, target: str) -> bool:
    place = posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).split("/")
    # `a/..` is not where it seems if `a` is itself a link.
    climbs_later = ".." in re.sub(r"^(\.\.?(/+|$))*", "", target).split("/")
    return place[0] in ("", "..") or ".git" in map(str.lower, place) or climbs_later
