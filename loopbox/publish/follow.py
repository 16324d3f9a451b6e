"""Pull requests that are out: how they stand, and taking them back."""

import re
from typing import NamedTuple

from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import one_line
from loopbox.forges.base import Forge, Pull
from loopbox.ops.apply import TRAILER
from loopbox.record.published import Publication
from loopbox.workspaces.git import Git
from loopbox.workspaces.source.remote import fetch
from loopbox.workspaces.source.sites import site_of
from loopbox.workspaces.store.objects import algorithm_of, init_bare

from .context import Context
from .remote import branches_at, push

_PAUSES = (0.5, 1, 1.5)


class _Found(NamedTuple):
    forge: Forge
    path: str
    pull: Pull


def refreshed(context: Context, record: Publication) -> tuple[Publication, str | None]:
    """The record as the forge has it now. If the forge cannot be asked: the record as it was, and the error."""
    if record.state == "merged" or not record.commit:
        return record, None
    try:
        if not (found := _pull_of(context, record)):
            return record, None
        pull = _settled(context, record, found)
        ci, problem = (found.forge.ci(found.path, pull), record.problem) if pull.state == "open" else (None, None)
        return context.save_pull(record, pull, conflicts=pull.conflicts, ci=ci, problem=problem), None
    except LoopboxError as error:
        return record, str(error)


def _settled(context: Context, record: Publication, found: _Found) -> Pull:
    """A forge needs a moment to work out whether a pull request merges. Until then, Gitea says that it does not."""
    forge, path, pull = found
    for pause in _PAUSES:
        is_known = pull.conflicts is False or (pull.conflicts and record.conflicts)
        if is_known or pull.state != "open" or (pull.draft and not forge.tells_conflicts_of_drafts):
            break
        context.deadline.sleep(pause)
        pull = forge.pull(path, pull.number)
    return pull


def withdrawn(context: Context, record: Publication) -> Publication:
    """Close the pull request, and delete the branch unless somebody has added to it."""
    try:
        found, job = _pull_of(context, record), one_line(record.job)
        if found and found.pull.state == "merged":
            return context.save(record, state="merged", problem=None)
        url = found.forge.site.signed(record.pushed_to) if found else record.pushed_to
        tip = branches_at(url, [record.branch], context.deadline).tips.get(record.branch)
        if tip and tip != record.commit and _is_taken_over(context, url, record):
            raise InputError(f"Another run has the branch {record.branch} by now. Close it from that run.")
        if found:
            forge, path, pull = found
            forge.site.require_token()
            if pull.state == "open":
                if not (record.described or tip == record.commit):
                    raise InputError(f"{pull.url} is somebody else's pull request, and stays open. Close it by hand.")
                forge.close_pull(path, pull)
            record = context.save(record, state="closed", number=pull.number, url=pull.url)
        if tip == record.commit:
            init_bare(empty := context.new_folder(), algorithm_of(record.commit))
            push(Git(empty), url, "", record.branch, tip, context.deadline)
        elif tip:
            context.say(f"{job}: the branch {record.branch} has somebody else's commit, and stays.")
        return context.save(record, state="closed", problem=None)
    except LoopboxError as error:
        return context.save(record, problem=one_line(str(error), 1000))


def _is_taken_over(context: Context, url: str, record: Publication) -> bool:
    """Whether the branch's commit is from a run that is none of this folder's."""
    git, commit = fetch(url, f"refs/heads/{record.branch}", context.deadline, flag="--branch")
    message = git.line("cat-file", "commit", commit, deadline=context.deadline) or ""
    runs = re.findall(rf"(?m)^{TRAILER}: (\w+)$", message)
    own = (record.job, *record.repaired.values())
    return any(run not in own and not (context.folder / "runs" / run).exists() for run in runs)


def _pull_of(context: Context, record: Publication) -> _Found | None:
    """A branch without a number may have got one from a person, or from a publish that was killed."""
    site = site_of(record.remote)
    if not (site and (record.number or site.token)):
        return None
    forge, path = context.forge(site), site.path_of(record.remote)
    if record.number:
        return _Found(forge, path, forge.pull(path, record.number))
    repository, head = forge.repository(path), forge.repository(site.path_of(record.pushed_to))
    found = forge.find_pull(repository, head, record.branch)
    return _Found(forge, path, forge.pull(path, found.number)) if found else None
