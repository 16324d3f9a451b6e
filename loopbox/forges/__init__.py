"""GitHub, GitLab and Gitea or Forgejo, behind one interface."""

from contextlib import closing
from dataclasses import replace

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.workspaces.source.sites import Kind, Site

from .api import Api, ForgeError, Say
from .base import Forge
from .gitea import Gitea
from .github import GitHub
from .gitlab import GitLab

_FORGES: dict[Kind, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
_PROBES: dict[Kind, str] = {"gitea": "/api/v1/version", "gitlab": "/api/v4/version", "github": "/api/v3/meta"}


def open_forge(site: Site, deadline: Deadline, say: Say) -> Forge:
    """Close it. A site of no known kind has no token, and is asked what it is."""
    kind = site.kind or _kind_of(site, deadline)
    forge, site = _FORGES[kind], replace(site, kind=kind)
    return forge(Api(site, forge.api_of(site), forge.pace, deadline, say))


def _kind_of(site: Site, deadline: Deadline) -> Kind:
    """The first kind whose own path answers, if only to ask for a login."""
    with closing(Api(site, site.root, (), deadline, lambda text: None)) as api:
        for kind, path in _PROBES.items():
            try:
                api.get(path)
            except ForgeError as error:
                if error.status in (None, 429):
                    raise
                if error.status not in (401, 403):
                    continue
            return kind
    raise InputError(f"{site.root} is no GitHub, GitLab, Gitea or Forgejo. Check the address.")
