import sys
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError

from .options import AllowUnchecked, AsJson, ConfigFile, RunHere, Trust

_PULL = "Pull request"


def _option(*names: str, metavar: str | None = None, help: str, panel: str | None = None) -> object:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


def command(
    run: RunHere = None,
    batch: Annotated[Path | None, _option(metavar="DIR", help="Publish each passed patch of this batch.")] = None,
    branch: Annotated[str | None, _option(metavar="NAME", help="The branch to push.")] = None,
    base: Annotated[str | None, _option(metavar="NAME", help="The branch to build on, if not the usual one.")] = None,
    remote: Annotated[str | None, _option(metavar="NAME|URL", help="Where to push, if not to origin.")] = None,
    push_only: Annotated[bool, _option("--push-only", help="Push the branch, and ask no forge.")] = False,
    message: Annotated[str | None, _option("--message", "-m", metavar="TEXT", help="Of the commit.")] = None,
    title: Annotated[
        str | None, _option(metavar="TEXT", help="By default, the task's first line.", panel=_PULL)
    ] = None,
    draft: Annotated[bool, _option("--draft", help="Open it as a draft.", panel=_PULL)] = False,
    label: Annotated[list[str] | None, _option(metavar="NAME", help="Add a label. Repeatable.", panel=_PULL)] = None,
    reviewer: Annotated[
        list[str] | None, _option(metavar="NAME", help="Ask a person, or ORG/TEAM. Repeatable.", panel=_PULL)
    ] = None,
    close: Annotated[
        bool, _option("--close", help="Close what was opened, and delete its branches.", panel=_PULL)
    ] = False,
    allow: Annotated[
        list[str] | None, _option(metavar="PATH", help="Let a patch change this file of CI or hooks. Repeatable.")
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
    from loopbox.publish.context import Wishes, publishing
    from loopbox.report.results import read_batch

    from .choosing import chosen_run
    from .publish_view import Publisher
    from .screen import Screen

    if batch and run:
        raise InputError("--batch publishes all its passed jobs, and takes no run.")
    if push_only and (draft or label or reviewer):
        raise InputError("--draft, --label and --reviewer are for a pull request, and --push-only opens none.")
    one = None if batch and read_batch(batch) else chosen_run(run).run
    folder = one.path if one else Path(batch or "")
    wishes = Wishes(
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
    with interruptible() as deadline, publishing(folder, wishes, deadline, publisher.say) as context:
        status = publisher.withdraw(context, branch) if close else publisher.publish(context, branch, one)
    raise typer.Exit(status)
