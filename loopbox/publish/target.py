"""Where one job is published, and how things stand there. This only reads."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.urls import without_login
from loopbox.record.ledger import Ledger
from loopbox.record.published import Publication
from loopbox.workspaces.git import Git
from loopbox.workspaces.source import Origin
from loopbox.workspaces.source.remote import fetch
from loopbox.workspaces.source.sites import site_of

from .commits import is_untouched
from .context import Context
from .remote import Branches, address_of, branches_at, checkout_of

if TYPE_CHECKING:
    from loopbox.forges.base import Forge, Pull, Repository

_LEAD = re.compile("^(refs/heads/|(refs/remotes/)?origin/)")
"""What a ref has before the name of its branch."""


@dataclass(frozen=True)
class OnForge:
    forge: "Forge"
    repository: "Repository"
    head: "Repository | None"
    """The one that gets the branch. None if that is a fork which is yet to be made."""
    pull: "Pull | None"

    @property
    def uses_fork(self) -> bool:
        return self.head != self.repository

    def head_url(self, like: str) -> str:
        """By the same protocol as the address `like`."""
        assert self.head
        return self.forge.site.signed(self.head.address(ssh=not like.startswith("http")))


@dataclass(frozen=True)
class Target:
    url: str
    """It may hold a token, like `push_url`."""
    base: str
    base_tip: str
    push_url: str | None
    """None until the fork is made."""
    tip: str | None
    """The commit that the branch has there."""
    checkout: Git | None
    on_forge: OnForge | None
    """None with --push-only."""

    @property
    def pull(self) -> "Pull | None":
        return self.on_forge.pull if self.on_forge else None

    @property
    def uses_fork(self) -> bool:
        return bool(self.on_forge and self.on_forge.uses_fork)


def find_target(context: Context, ledger: Ledger, record: Publication) -> Target:
    assert ledger.origin
    checkout, branch = checkout_of(ledger.origin), record.branch
    url = _remote(context, ledger.origin, checkout, record)
    on_forge = None if context.options.push_only else _on_forge(context, url, record)
    url = on_forge.forge.site.signed(url) if on_forge else url
    chosen = context.options.base or (on_forge.pull.base if on_forge and on_forge.pull else record.base)
    began_on = _LEAD.sub("", str(ledger.started.job.get("ref") or ledger.origin.branch or ""))
    there = branches_at(url, [branch, "main", "master", *filter(None, [chosen or began_on])], context.deadline)
    base = _base(url, there, branch, chosen, began_on)
    target = Target(url, base, there.tips[base], url, there.tips.get(branch), checkout, on_forge)
    if not (on_forge and on_forge.uses_fork):
        return target
    if not on_forge.head:
        return replace(target, push_url=None, tip=None)
    fork = on_forge.head_url(like=url)
    return replace(target, push_url=fork, tip=branches_at(fork, [branch], context.deadline).tips.get(branch))


def own_commit(context: Context, target: Target, record: Publication) -> bytes:
    """The commit object at the tip of the branch, if there is one. Raises InputError if it is somebody else's."""
    if not (target.push_url and target.tip):
        return b""
    git, commit = fetch(target.push_url, f"refs/heads/{record.branch}", context.deadline, flag="--branch")
    data = git("cat-file", "commit", commit, deadline=context.deadline)
    if commit != target.tip or not (commit == record.commit or is_untouched(data, target.checkout, context.deadline)):
        raise InputError(
            f"The branch {record.branch} has a commit that loopbox did not make for you ({commit[:12]}), and is left "
            "as it is. Go on there by hand, or give --branch another name."
        )
    return data


def _remote(context: Context, origin: Origin, checkout: Git | None, record: Publication) -> str:
    """A branch that was pushed once stays with its remote."""
    if record.commit and not context.options.remote:
        return record.remote
    url = address_of(origin, checkout, context.options.remote, context.deadline)
    if record.commit and without_login(url) != record.remote:
        raise InputError(f"It was published to {record.remote}. For another remote, give --branch another name.")
    return url


def _base(url: str, there: Branches, branch: str, chosen: str, began_on: str) -> str:
    likely = (None if began_on == branch else began_on, there.default, "main", "master")
    base = chosen or next((name for name in likely if name and name in there.tips), "HEAD")
    if base not in there.tips:
        raise InputError(f"{without_login(url)} has no branch {one_line(base)} to build on. Name one with --base.")
    if branch.lower() in (base.lower(), (there.default or "").lower()):
        raise InputError(
            f"{branch} is the base or the default branch, which loopbox never pushes to. Give --branch another."
        )
    return base


def _on_forge(context: Context, url: str, record: Publication) -> OnForge:
    if not (site := site_of(url)):
        raise InputError(f"{without_login(url)} is on no forge. To push only the branch, add --push-only.")
    site.require_token()
    forge = context.forge(site)
    repository = forge.repository(site.path_of(url))
    if repository.archived:
        raise InputError(f"{repository.path} is archived, and takes no pull request. Take it out of the batch.")
    head = repository if repository.may_push else forge.own_fork(repository)
    if record.number:
        pull: Pull | None = forge.pull(repository.path, record.number)
    else:
        pull = forge.find_pull(repository, head, record.branch) if head else None
    return OnForge(forge, repository, head, pull)
