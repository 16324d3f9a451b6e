"""Pull requests that are out: how they stand, and taking them back."""

import re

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

_LOOKS = 4


def refreshed(context: Context, record: Publication) -> tuple[Publication, str | None]:
    """As the forge has it now. If that cannot be asked, as it was, and why."""
    if record.state == "merged" or not record.commit:
        return record, None
    try:
        if not (found := _pull_of(context, record)):
            return record, None
        forge, path, pull = found
        # A forge works out whether a pull request merges only after a moment. Gitea says no until then.
        for look in range(1, _LOOKS):
            never_told = pull.draft and forge.site.kind == "gitea"
            if pull.state != "open" or pull.conflicts is False or never_told or (pull.conflicts and record.conflicts):
                break
            context.deadline.sleep(look / 2)
            pull = forge.pull(path, pull.number)
        ci = forge.ci(path, pull) if pull.state == "open" else None
        facts = {"state": pull.state, "number": pull.number, "url": pull.url, "conflicts": pull.conflicts, "ci": ci}
        return context.note(record, **facts, problem=record.problem if pull.state == "open" else None), None
    except LoopboxError as error:
        return record, str(error)


def withdrawn(context: Context, record: Publication) -> Publication:
    """Close the pull request, and delete the branch unless somebody has added to it."""
    try:
        found, job = _pull_of(context, record), one_line(record.job)
        if found and found[2].state == "merged":
            return context.note(record, state="merged", problem=None)
        url = found[0].site.signed(record.pushed_to) if found else record.pushed_to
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
            record = context.note(record, state="closed", number=pull.number, url=pull.url)
        if tip == record.commit:
            init_bare(empty := context.new_folder(), algorithm_of(record.commit))
            push(Git(empty), url, "", record.branch, tip, context.deadline)
        elif tip:
            context.say(f"{job}: the branch {record.branch} has somebody else's commit, and stays.")
        return context.note(record, state="closed", problem=None)
    except LoopboxError as error:
        return context.note(record, problem=one_line(str(error), 1000))


def _is_taken_over(context: Context, url: str, record: Publication) -> bool:
    git, commit = fetch(url, f"refs/heads/{record.branch}", context.deadline, flag="--branch")
    message = git.line("cat-file", "commit", commit, deadline=context.deadline) or ""
    runs = re.findall(rf"(?m)^{TRAILER}: (\w+)$", message)
    own = (record.job, *record.repaired.values())
    return any(run not in own and not (context.folder / "runs" / run).exists() for run in runs)


def _pull_of(context: Context, record: Publication) -> tuple[Forge, str, Pull] | None:
    """A branch without a number may have got one from a person, or from a publish that was killed."""
    site = site_of(record.remote)
    if not (site and (record.number or site.token)):
        return None
    forge, path = context.forge(site), site.path_of(record.remote)
    if record.number:
        return forge, path, forge.pull(path, record.number)
    repository, head = forge.repository(path), forge.repository(site.path_of(record.pushed_to))
    found = forge.find_pull(repository, head, record.branch)
    return (forge, path, forge.pull(path, found.number)) if found else None
