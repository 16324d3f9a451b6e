"""The git side of publishing: where a run's source came from, what is there now, and pushing."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.urls import without_login
from loopbox.workspaces.git import Git, GitError
from loopbox.workspaces.source import Origin, is_url
from loopbox.workspaces.source.listing import common_directory, locate
from loopbox.workspaces.source.remote import NOWHERE, ask_server, fetch, fetched


class BranchMoved(InputError):
    """The branch is no longer where it was seen."""


@dataclass(frozen=True)
class Branches:
    default: str | None
    tips: dict[str, str]


def checkout_of(origin: Origin) -> Git | None:
    return locate(origin.root).git if origin.root and os.path.isdir(origin.root) else None


def address_of(origin: Origin, checkout: Git | None, wanted: str | None, deadline: Deadline) -> str:
    """`wanted` is a remote's name or an address."""
    named = _remotes(checkout, deadline) if checkout else {}
    name = wanted or (next(iter(named)) if len(named) == 1 else "origin")
    if name in named:
        url, start = named[name], origin.root or ""
    elif wanted and (is_url(wanted) or os.path.isdir(wanted)):
        url, start = wanted, ""
    elif name == "origin" and origin.root is None and is_url(origin.location):
        url, start = origin.location, ""
    else:
        raise InputError(f"{one_line(origin.location, 300)} has no remote {one_line(name)}. Name one with --remote.")
    return url if is_url(url) else Path(os.path.abspath(os.path.join(start, os.path.expanduser(url)))).as_uri()


def _remotes(checkout: Git, deadline: Deadline) -> dict[str, str]:
    """Where each pushes to, as its settings spell it: `git remote get-url` might give an alias that names no forge."""
    listing = checkout.line("config", "--get-regexp", r"^remote\.", deadline=deadline) or ""
    urls, push_urls = (dict(re.findall(rf"(?m)^remote\.(\S+)\.{key} (.+)$", listing)) for key in ("url", "pushurl"))
    return urls | push_urls


def branches_at(url: str, names: list[str], deadline: Deadline) -> Branches:
    """The tips of those of `names` that exist, and of the default branch."""
    try:
        patterns = ("HEAD", *(f"refs/heads/{name}" for name in names))
        said = os.fsdecode(ask_server(NOWHERE, url, ("ls-remote", "--symref"), *patterns, deadline=deadline))
    except GitError as error:
        raise InputError(
            f"{without_login(url)} cannot be read ({error.said}). It may be gone, or need a login."
        ) from None
    tips = {name: commit for commit, name in re.findall(r"(?m)^(\w+)\trefs/heads/(.+)$", said)}
    default, head = re.search(r"(?m)^ref: refs/heads/(.+)\tHEAD$", said), re.search(r"(?m)^(\w+)\tHEAD$", said)
    return Branches(default and default[1], tips | ({default[1]: head[1]} if default and head else {}))


def repository_with(
    url: str, branch: str, tip: str, checkout: Git | None, deadline: Deadline, *, history: bool
) -> tuple[Git, str, str]:
    """A repository with the commit at the tip of a branch, that commit, and its tree. It fetches only if it must."""
    for git in () if history else filter(None, (checkout, fetched(url))):
        partial = any(common_directory(git).glob("objects/pack/*.promisor"))
        if not partial and git.directory.exists() and (tree := _tree(git, tip, deadline)):
            return git, tip, tree
    git, commit = fetch(url, f"refs/heads/{branch}", deadline, history=history, flag="--base")
    return git, commit, _tree(git, commit, deadline) or ""


def _tree(git: Git, commit: str, deadline: Deadline) -> str | None:
    return git.line("rev-parse", "--verify", "--quiet", f"{commit}^{{tree}}", deadline=deadline)


def push(git: Git, url: str, commit: str, branch: str, over: str | None, deadline: Deadline) -> None:
    """Only if the branch is still at `over`, or absent for None. An empty `commit` deletes it."""
    ref = f"refs/heads/{branch}"
    flags = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
    try:
        ask_server(
            git, url, ("push", *flags, f"--force-with-lease={ref}:{over or ''}"), f"{commit}:{ref}", deadline=deadline
        )
    except GitError as error:
        said = one_line(re.sub(r"remote: |error: failed to push.*|To \S+|hint: .*", "", error.said), 300)
        if re.search("exists; cannot create|refname conflict", said):
            raise InputError(
                f"The name {branch} clashes with another branch ({said}). Give --branch another."
            ) from None
        if re.search("stale info|cannot lock ref|already exists|failed to update ref|incorrect old value", said):
            raise BranchMoved(f"The branch {branch} has changed meanwhile ({said}). Publish again.") from None
        protected = re.search("(?i)protected|hook declined|rule violation", said)
        remedy = "It may be protected: give --branch another name." if protected else "Check your right to push there."
        raise InputError(f"{without_login(url)} refused the branch {branch} ({said}). {remedy}") from None
