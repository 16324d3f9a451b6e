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
from loopbox.workspaces.source.remote import fetch
from loopbox.workspaces.source.sites import site_of

from .commits import is_untouched
from .context import Context, settings_of
from .remote import address_of, branches_at, checkout_of

if TYPE_CHECKING:
    from loopbox.forges.base import Forge, Pull, Repository


@dataclass(frozen=True)
class OnForge:
    forge: "Forge"
    repository: "Repository"
    head: "Repository | None"
    """The one that gets the branch. None if that is a fork which is yet to be made."""
    pull: "Pull | None"

    @property
    def forks(self) -> bool:
        return self.head != self.repository

    def address(self, like: str) -> str:
        """Of `head`, by the protocol of `like`."""
        assert self.head
        return self.forge.site.signed(self.head.url) if like.startswith("http") else self.head.ssh_url


@dataclass(frozen=True)
class Target:
    url: str
    """It may hold a token, like `push_url`."""
    base: str
    base_tip: str
    push_url: str | None
    tip: str | None
    """Of the branch."""
    checkout: Git | None
    settings: dict[str, str]
    on_forge: OnForge | None


def find_target(context: Context, ledger: Ledger, record: Publication) -> Target:
    origin, wishes, deadline, branch = ledger.origin, context.wishes, context.deadline, record.branch
    assert origin
    checkout = checkout_of(origin)
    settings = settings_of(checkout, deadline) if checkout else context.git_settings
    url = record.remote if record.commit and not wishes.remote else address_of(origin, settings, wishes.remote)
    if record.commit and without_login(url) != record.remote:
        raise InputError(f"It was published to {record.remote}. For another remote, give --branch another name.")
    on_forge = None if wishes.push_only else _on_forge(context, url, record)
    url = on_forge.forge.site.signed(url) if on_forge else url
    chosen = wishes.base or (on_forge.pull.base if on_forge and on_forge.pull else record.base)
    named = re.sub(
        "^(refs/heads/|(refs/remotes/)?origin/)", "", str(ledger.started.job.get("ref") or origin.branch or "")
    )
    there = branches_at(url, [branch, "main", "master", *filter(None, [chosen or named])], deadline)
    likely = (named * (named != branch), there.default, "main", "master")
    base = chosen or next((name for name in likely if name and name in there.tips), "HEAD")
    if base not in there.tips:
        raise InputError(f"{without_login(url)} has no branch {one_line(base)} to build on. Name one with --base.")
    if branch.lower() in (base.lower(), (there.default or "").lower()):
        raise InputError(
            f"{branch} is the base or the default branch, which loopbox never pushes to. Give --branch another."
        )
    target = Target(url, base, there.tips[base], url, there.tips.get(branch), checkout, settings, on_forge)
    if not (on_forge and on_forge.forks):
        return target
    fork = on_forge.address(url) if on_forge.head else None
    return replace(target, push_url=fork, tip=branches_at(fork, [branch], deadline).tips.get(branch) if fork else None)


def own_commit(context: Context, url: str, tip: str, record: Publication, settings: dict[str, str]) -> bytes:
    """The commit at the tip of the branch. Raises InputError if it is somebody else's."""
    git, commit = fetch(url, f"refs/heads/{record.branch}", context.deadline, flag="--branch")
    data = git("cat-file", "commit", commit, deadline=context.deadline)
    if commit != tip or not (tip == record.commit or is_untouched(data, settings)):
        raise InputError(
            f"The branch {record.branch} has a commit that loopbox did not make for you ({commit[:12]}), and is left "
            "as it is. Go on there by hand, or give --branch another name."
        )
    return data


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
