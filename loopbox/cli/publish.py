import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError

from .options import AllowUnchecked, AsJson, ConfigFile, RunHere, Trust

_option = partial(typer.Option, show_default=False)
_of_pull = partial(_option, rich_help_panel="Pull request")


def command(
    run: RunHere = None,
    batch: Annotated[Path | None, _option(metavar="DIR", help="Publish each passed patch of this batch.")] = None,
    branch: Annotated[str | None, _option(metavar="NAME", help="The branch to push.")] = None,
    base: Annotated[str | None, _option(metavar="NAME", help="The branch to build on, if not the usual one.")] = None,
    remote: Annotated[str | None, _option(metavar="NAME|URL", help="Where to push, if not to origin.")] = None,
    push_only: Annotated[bool, _option("--push-only", help="Push the branch, and ask no forge.")] = False,
    message: Annotated[str | None, _option("--message", "-m", metavar="TEXT", help="Of the commit.")] = None,
    title: Annotated[str | None, _of_pull(metavar="TEXT", help="By default, the task's first line.")] = None,
    draft: Annotated[bool, _of_pull("--draft", help="Open it as a draft.")] = False,
    label: Annotated[list[str] | None, _of_pull(metavar="NAME", help="Add a label. Repeatable.")] = None,
    reviewer: Annotated[
        list[str] | None, _of_pull(metavar="NAME", help="Ask a person, or ORG/TEAM. Repeatable.")
    ] = None,
    close: Annotated[bool, _of_pull("--close", help="Close what was opened, and delete its branches.")] = False,
    allow: Annotated[
        list[str] | None,
        _option(metavar="PATH", help="Let a patch change this CI file, or quote this unpushed one. Repeatable."),
    ] = None,
    allow_unchecked: AllowUnchecked = False,
    repair: Annotated[
        bool, _option("--repair", help="Give a job that conflicts or fails on a moved base back to its agent.")
    ] = False,
    workers: Annotated[int, typer.Option("-j", "--workers", metavar="N", min=1, max=64, help="Jobs at once.")] = 4,
    yes: Annotated[bool, _option("--yes", "-y", help="Do not ask after the preview.")] = False,
    dry_run: Annotated[bool, _option("--dry-run", help="Say what would be done, and do nothing.")] = False,
    trust: Trust = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Push a checked patch to a branch and open a pull request, or bring that up to date.

    Example: loopbox publish --batch results --branch drop-py39
    """
    from loopbox.base.signals import interruptible
    from loopbox.publish.context import PublishOptions, publishing
    from loopbox.record.store import RunFolder

    from .publish_view import Publisher, chosen_folder
    from .screen import Screen

    if push_only and (draft or label or reviewer):
        raise InputError("--draft, --label and --reviewer are for a pull request, and --push-only opens none.")
    folder = chosen_folder(run, batch)
    single = None if batch else RunFolder(folder)
    options = PublishOptions(
        remote=remote,
        base=base,
        push_only=push_only,
        title=title,
        message=message,
        draft=draft,
        labels=tuple(label or ()),
        reviewers=tuple(name.removeprefix("@") for name in reviewer or ()),
        allow=tuple(allow or ()),
        allow_unchecked=allow_unchecked,
        repair=repair,
        trust=trust,
        config=config,
        workers=workers,
    )
    publisher = Publisher(Screen(sys.stderr if as_json else sys.stdout), yes=yes, dry_run=dry_run, as_json=as_json)
    with interruptible() as deadline, publishing(folder, options, deadline, publisher.say) as context:
        status = publisher.withdraw(context, branch) if close else publisher.publish(context, branch, single)
    raise typer.Exit(status)
