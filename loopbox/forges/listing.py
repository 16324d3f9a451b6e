"""The repositories of an owner or a topic, from the address of a page on their forge."""

import re
from contextlib import closing
from dataclasses import dataclass

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.urls import without_login
from loopbox.workspaces.source.sites import Site, site_of

from . import open_forge
from .api import Say, ignoring
from .base import Repository

_WEB_ADDRESS = re.compile(r"https?://(localhost|[\w-]+[.:])[\w.:-]*(/|$)")
_AROUND_THE_OWNER = re.compile("^orgs/([^/]+).*|^groups/|/-/.*")
"""As in GitHub's `orgs/NAME/repositories` and GitLab's `groups/NAME/-/shared`."""


@dataclass(frozen=True)
class Listing:
    site: Site
    repositories: list[Repository]


def list_repositories(page: str, topic: str, deadline: Deadline, say: Say) -> Listing:
    url = re.split("[?#]", without_login(page.strip() if "://" in page else f"https://{page.strip()}"))[0]
    site = site_of(url) if _WEB_ADDRESS.match(url) else None
    if not site or not (site.path_of(url) or topic):
        raise InputError("Give the address of an owner's page, such as github.com/my-org, or a forge's and --topic.")
    owner = _AROUND_THE_OWNER.sub(r"\1", site.path_of(url))
    with closing(open_forge(site, deadline, say)) as forge, ignoring(404):
        found = list({one.id: one for one in forge.repositories(owner, topic)}.values())  # Pages may overlap.
        if owner and topic:
            found = [one for one in found if topic.lower() in map(str.lower, one.topics)]
        return Listing(forge.site, found)
    what = f"{site.root} shows no organisation, group or user {one_line(owner)}"
    raise InputError(f"{what}. Give an owner's page, and for a private one a token.")
