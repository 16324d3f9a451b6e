"""A batch's passed patches, each as a branch in its repository. No working tree is touched and nothing is pushed."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.ops.apply import PATCH_TRAILER, TRAILER, Delivery
from loopbox.record import format1
from loopbox.record.events import Saved
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.report.results import JobResult, read_results
from loopbox.workspaces.git import Git, users_environment
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.patch.commit import require_valid_name
from loopbox.workspaces.source import Origin, is_url
from loopbox.workspaces.source.listing import locate
from loopbox.workspaces.source.remote import fetch
from loopbox.workspaces.store.objects import algorithm_of

from .read.naming import safe_name, short_hash


@dataclass(frozen=True)
class Base:
    """The commit that a branch is made on. A push of the branch carries all its history along."""

    commit: str
    branch: str = ""
    """One of the user's branches that holds it."""
    unpushed: int = 0
    """How many of its commits no remote is known to have. 0 in a repository that knows no remote branch."""


@dataclass(frozen=True)
class Branch:
    job: str
    receipt: Receipt
    name: str
    repo: Path | None = None
    base: Base | None = None
    unlike_checked: tuple[str, ...] = ()
    obstacle: LoopboxError | None = None
    exists: bool = False
    """An earlier `apply` made it."""


def deliverable(folder: Path, name: str, *, allow_unchecked: bool) -> list[tuple[JobResult, str]]:
    """Each job whose patch may be handed over, with its branch. Where jobs share a repository, that is NAME-JOB."""
    # Jobs that have not passed count too, so that a branch keeps its name when more do.
    sharing, wanted = Counter[str](), []
    for result in map(_as_it_is_now, read_results(folder)):
        sharing[_repository(result.receipt)] += 1
        receipt = result.receipt
        had_no_checks = receipt.verdict == "unchecked" and not receipt.checks.before
        if receipt.files_changed and (receipt.verdict == "passed" or (allow_unchecked and had_no_checks)):
            wanted.append(result)
    return [(one, name if sharing[_repository(one.receipt)] == 1 else branch_of(name, one.job)) for one in wanted]


def plan_branches(
    folder: Path, name: str, deadline: Deadline, *, force: bool = False, allow_unchecked: bool = False
) -> list[Branch]:
    """Changes nothing."""
    require_valid_name(Git(folder), name, deadline)
    planned = []
    for result, its_name in deliverable(folder, name, allow_unchecked=allow_unchecked):
        branch = Branch(result.job, result.receipt, its_name)
        try:
            planned.append(_plan(folder, branch, force, deadline))
        except LoopboxError as error:
            planned.append(replace(branch, obstacle=error))
    return planned


def make_branch(branch: Branch, deadline: Deadline, *, force: bool = False) -> None:
    """Of a planned branch that has no obstacle."""
    assert branch.repo
    assert branch.receipt.dir
    delivery = Delivery.of(RunFolder(branch.receipt.dir), force=force, in_batch=True)
    if (origin := delivery.ledger.origin) and origin.root is None:
        _clone(origin, branch.repo, deadline)
    delivery.to_branch(branch.repo, branch.name, deadline)


def _as_it_is_now(result: JobResult) -> JobResult:
    """Its run may have been resumed since the batch wrote its results."""
    with suppress(InputError):  # Planning its branch says what is wrong.
        if result.run and result.run.finished:
            return replace(result, receipt=result.run.receipt())
    return result


def _repository(receipt: Receipt) -> str:
    location = receipt.repo or ""
    return str(locate(location).root) if os.path.isdir(location) else location


def branch_of(name: str, job: str) -> str:
    """Where several jobs share a repository."""
    word = safe_name(job)
    return f"{name}-{word}" if word == job == job.lower() else f"{name}-{word}-{short_hash(job)[:6]}"


def _plan(folder: Path, branch: Branch, force: bool, deadline: Deadline) -> Branch:
    receipt = branch.receipt
    delivery = receipt.dir and Delivery.of(RunFolder(receipt.dir), force=True)
    if not (receipt.dir and delivery) or not (origin := delivery.ledger.origin):
        raise InputError("Its run's folder is gone. Use `git apply` with its file in patches/.")
    repo = _repository_for(folder, origin)
    git = None if origin.root is None and not repo.exists() else locate(repo).git
    if origin.root is not None and not git:
        raise InputError(f"{repo} is a plain folder. Use `loopbox apply {receipt.dir}`.")
    if git and (tip := git.commit(f"refs/heads/{branch.name}", deadline)):
        lines = (git.line("cat-file", "commit", tip, deadline=deadline) or "").split("\n")
        if not (f"{TRAILER}: {receipt.id}" in lines or any(format1.names_run(line, receipt.id) for line in lines)):
            raise InputError(f"The branch {branch.name} already exists in {repo}, with other work. Choose a new name.")
        if not _has_todays_patch(lines, RunFolder(receipt.dir)):
            remedy = "Delete it, or give --branch a new name."
            raise InputError(f"The branch {branch.name} in {repo} has an earlier patch of this run. {remedy}")
        return replace(branch, repo=repo, base=_base(git, git.commit(f"{tip}^", deadline), deadline), exists=True)
    delivery.cleared(force=force, in_batch=True)
    if not git or origin.root is None:  # Its commit is fetched when the branch is made.
        return replace(branch, repo=repo, base=Base(origin.commit) if origin.commit else None)
    with delivery.planning(repo, branch.name, deadline) as (_, plan):
        return replace(branch, repo=repo, base=_base(git, plan.parent, deadline), unlike_checked=plan.unlike_checked)


def _repository_for(folder: Path, origin: Origin) -> Path:
    if origin.root is not None:
        return Path(origin.location)
    if not is_url(origin.location):
        raise InputError("Its source is in an image. Use `git apply` with its file in patches/.")
    name = safe_name(origin.location.removesuffix(".git").rpartition("/")[2])
    return folder.absolute() / "clones" / f"{name}-{short_hash(origin.location)}.git"


def _has_todays_patch(commit: list[str], run: RunFolder) -> bool:
    """`commit` has the lines of one that `apply` made for this run."""
    digest = Patch(run.patch()).digest
    if named := [line for line in commit if line.startswith(f"{PATCH_TRAILER}: ")]:
        return named[-1] == f"{PATCH_TRAILER}: {digest}"
    # Release 0.1 named no patch. It committed the one that the run had at the time.
    made = int(next(line for line in commit if line.startswith("committer ")).split()[-2])
    saved = [(entry.at, entry.event.patch) for entry in run.entries() if isinstance(entry.event, Saved)]
    return {patch for _, patch in [one for one in saved if one[0] < made][-1:] or saved} == {digest}


def _base(git: Git, commit: str | None, deadline: Deadline) -> Base | None:
    def ask(*args: str) -> str:
        return git.line(*args, deadline=deadline) or ""

    if commit is None:
        return None
    holding = ask("for-each-ref", "--format=%(HEAD)%(refname:short)", f"--contains={commit}", "refs/heads").split("\n")
    name = next((line for line in holding if line.startswith("*")), holding[0])[1:]
    has_remote = ask("for-each-ref", "--count=1", "refs/remotes")
    return Base(commit, name, int((has_remote and ask("rev-list", "--count", commit, "--not", "--remotes")) or 0))


def _clone(origin: Origin, path: Path, deadline: Deadline) -> None:
    """A bare repository with the commit that the run began from, and the URL as its `origin`, ready for a push."""
    shared, commit = fetch(origin.location, origin.commit, deadline)
    clone = Git(path, users_environment())
    path.parent.mkdir(exist_ok=True, mode=0o700)
    path.mkdir(exist_ok=True)
    options = ("--quiet", "--bare", "--initial-branch=loopbox-base", f"--object-format={algorithm_of(commit)}")
    clone("init", *options, deadline=deadline)
    clone("config", "remote.origin.url", origin.location, deadline=deadline)
    clone("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*", deadline=deadline)
    wanted = f"+{commit}:refs/heads/loopbox-base"
    clone("fetch", "--quiet", "--depth=1", "--no-tags", str(shared.directory), wanted, deadline=deadline)
