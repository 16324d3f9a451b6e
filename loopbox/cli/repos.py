import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.base.text import count, one_line

from .screen import Screen


def command(
    owner: Annotated[
        str,
        typer.Argument(metavar="URL", help="The page of an organisation, group or user; or, with --topic, a forge."),
    ],
    topic: Annotated[str, typer.Option(metavar="NAME", help="Only those with this topic.", show_default=False)] = "",
    archived: Annotated[bool, typer.Option("--archived", help="Also list archived ones.")] = False,
    forks: Annotated[bool, typer.Option("--forks", help="Also list forks.")] = False,
    ssh: Annotated[bool, typer.Option("--ssh", help="Give ssh addresses.")] = False,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="A new file to write to.")] = None,
) -> None:
    """List the repositories of an organisation, group, user or topic, as a batch file.

    Example: loopbox repos https://github.com/my-org --topic python > repos.txt
    """
    import re

    from loopbox.base.signals import interruptible
    from loopbox.base.urls import without_login
    from loopbox.forges import open_forge
    from loopbox.forges.api import ForgeError
    from loopbox.workspaces.source.sites import site_of

    url = re.split("[?#]", without_login(owner.strip() if "://" in owner else f"https://{owner.strip()}"))[0]
    site = site_of(url) if re.match(r"https?://(localhost|[\w-]+[.:])[\w.:-]*(/|$)", url) else None
    if not site or not (site.path_of(url) or topic):
        raise InputError("Give the address of an owner's page, such as github.com/my-org, or a forge's and --topic.")
    if out and out.exists():
        raise InputError(f"{out} is there already. Remove it, or give --out another name.")
    screen, name = Screen(sys.stderr), re.sub("^orgs/([^/]+).*|^groups/|/-/.*", r"\1", site.path_of(url))
    with interruptible() as deadline, closing(open_forge(site, deadline, screen.line)) as forge:
        try:
            every = {one.id: one for one in forge.repositories(name, topic)}.values()
        except ForgeError as error:
            if error.status != 404:
                raise
            what = f"{site.root} shows no organisation, group or user {one_line(name)}"
            raise InputError(f"{what}. Give an owner's page, and for a private one a token.") from None
    fitting = [one for one in every if not (name and topic) or topic.lower() in map(str.lower, one.topics)]
    kept = [one for one in fitting if not one.empty and archived >= one.archived and forks >= one.is_fork]
    addresses = sorted(one.ssh_url if ssh else one.url for one in kept)
    # A forge's word must not make a batch read this machine.
    if odd := [one for one in addresses if not re.fullmatch(r"((https?|ssh)://|[\w.-]+@[\w.-]+:)[!-~]+", one)]:
        raise InputError(
            f"{site.root} lists {one_line(odd[0])!r}, which is no address of a repository. Check the forge."
        )
    text = "".join(f"{address}\n" for address in addresses)
    out.write_text(text) if out else sys.stdout.write(text)
    left = f" Left out, as archived, forks or empty: {len(fitting) - len(kept):,}." * (len(kept) < len(fitting))
    private = "" if site.token else " Without a token, only public ones are listed."
    if forge.site.kind == "gitlab" and not (site.token or forks):
        private += " GitLab then does not say which are forks."
    screen.line(f"{count(len(kept), 'repository').replace('ys', 'ies')}.{left}{private}")
