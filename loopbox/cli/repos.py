import sys
from typing import Annotated

import typer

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
) -> None:
    """List the repositories of an organisation, group, user or topic, as a batch file.

    Example: loopbox repos https://github.com/my-org --topic python > repos.txt
    """
    from loopbox.base.signals import interruptible
    from loopbox.forges.listing import list_repositories

    screen = Screen(sys.stderr)
    with interruptible() as deadline:
        found = list_repositories(owner, topic, deadline, screen.line)
    every, site = found.repositories, found.site
    kept = [one for one in every if not one.empty and (archived or not one.archived) and (forks or not one.is_fork)]
    for address in sorted(one.address(ssh=ssh) for one in kept):
        print(address)
    notes = [f"Listed {len(kept):,} of {len(every):,}."]
    if len(kept) < len(every):
        notes.append("The others are archived, forks or empty.")
    if not site.token:
        notes.append("Without a token, only public ones are seen.")
    if site.kind == "gitlab" and not (site.token or forks):
        notes.append("GitLab then does not say which are forks.")
    screen.line(" ".join(notes))
