"""A batch's passed patches, each as a branch in its repository. No working tree is touched and nothing is pushed."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.ops.apply import deliver
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.report.results import JobResult, read_results
from loopbox.workspaces.git import Git, users_environment
from loopbox.workspaces.source import Origin, is_url
from loopbox.workspaces.source.listing import locate
from loopbox.workspaces.source.remote import fetch

from .read.naming import safe_name, short_hash


@dataclass(frozen=True)
class Branch:
    job: str
    receipt: Receipt
    name: str
    repo: Path | None = None
    origin: Origin | None = None
    obstacle: str | None = None
    exists: bool = False
    """An earlier `apply` made it."""


def plan_branches(folder: Path, name: str, deadline: Deadline) -> list[Branch]:
    """Changes nothing. Where several jobs share a repository, each branch is called NAME-JOB."""
    if name.startswith("-") or Git(folder).line("check-ref-format", f"refs/heads/{name}", deadline=deadline) is None:
        raise InputError(f"{name!r} is not a valid branch name. Give --branch another.")
    # Jobs that have not passed count too, so that a branch keeps its name when more do.
    sharing, passed = Counter[str](), []
    for result in read_results(folder):
        sharing[_repository(result.receipt)] += 1
        if result.receipt.verdict == "passed" and result.receipt.files_changed:
            passed.append(result)
    planned = []
    for result in passed:
        alone = sharing[_repository(result.receipt)] == 1
        planned.append(_plan(folder, result, name if alone else f"{name}-{_suffix(result.job)}", deadline))
    return planned


def make_branch(branch: Branch, deadline: Deadline) -> None:
    if not (branch.repo and branch.origin and branch.receipt.dir):
        raise InputError(branch.obstacle or "")
    if branch.origin.root is None:
        _clone(branch.origin, branch.repo, deadline)
    deliver(RunFolder(branch.receipt.dir), repo=branch.repo, branch=branch.name)


def _repository(receipt: Receipt) -> str:
    location = receipt.repo or ""
    return str(locate(location).root) if os.path.isdir(location) else location


def _suffix(job: str) -> str:
    name = safe_name(job)
    return name if name == job == job.lower() else f"{name}-{short_hash(job)[:6]}"


def _plan(folder: Path, result: JobResult, name: str, deadline: Deadline) -> Branch:
    job, receipt = result.job, result.receipt
    try:
        origin = result.run.ledger().origin if result.run else None
        if origin is None:
            raise InputError("Its run's folder is gone. Use `git apply` with its file in patches/.")
        if origin.root is not None:
            repo = Path(origin.location)
        elif is_url(origin.location):
            clone = safe_name(origin.location.removesuffix(".git").rpartition("/")[2])
            repo = folder.absolute() / "clones" / f"{clone}-{short_hash(origin.location)}.git"
            if not repo.exists():
                return Branch(job, receipt, name, repo, origin)
        else:
            raise InputError("Its source is in an image. Use `git apply` with its file in patches/.")
        if not (git := locate(repo).git):
            raise InputError(f"{repo} is a plain folder. Use `loopbox apply {receipt.dir}`.")
        tip = git.commit(f"refs/heads/{name}", deadline)
        if tip and f"loopbox run {receipt.id}," not in (git.line("cat-file", "commit", tip, deadline=deadline) or ""):
            raise InputError(f"The branch {name} already exists in {repo}, with other work.")
    except InputError as error:
        return Branch(job, receipt, name, obstacle=str(error))
    return Branch(job, receipt, name, repo, origin, exists=bool(tip))


def _clone(origin: Origin, path: Path, deadline: Deadline) -> None:
    """A bare repository with the commit that the run began from, and the URL as its `origin`, ready for a push."""
    shared, commit = fetch(origin.location, origin.commit, deadline)
    clone = Git(path, users_environment())
    path.mkdir(parents=True, exist_ok=True)
    clone("init", "--quiet", "--bare", "--initial-branch=loopbox-base", deadline=deadline)
    clone("config", "remote.origin.url", origin.location, deadline=deadline)
    clone("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*", deadline=deadline)
    wanted = f"+{commit}:refs/heads/loopbox-base"
    clone("fetch", "--quiet", "--depth=1", "--no-tags", str(shared.directory), wanted, deadline=deadline)
