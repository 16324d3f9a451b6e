import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.base.text import count, one_line

from .options import AsJson, RunHere
from .screen import Screen


def command(
    run: RunHere = None,
    batch: Annotated[Path | None, typer.Option(metavar="DIR", help="The batch that was published.")] = None,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one of its branches.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show which pull requests are open, merged, closed, conflicting or failing in CI.

    Example: loopbox status --batch results
    """
    from loopbox.base.signals import interruptible
    from loopbox.publish.context import PublishOptions, publishing
    from loopbox.publish.follow import refreshed
    from loopbox.record.published import totals_text
    from loopbox.report.batch import write_batch_report

    from .publish_view import chosen_folder, print_json, show_problems, standing

    screen = Screen(sys.stderr if as_json else sys.stdout)
    folder = chosen_folder(run, batch)
    with interruptible() as deadline, publishing(folder, PublishOptions(workers=8), deadline, screen.line) as context:
        if not (known := [record for record in context.records.values() if branch in (None, record.name)]):
            where = f"{folder} on that branch" if branch else folder
            raise InputError(f"Nothing is published from {where}. See `loopbox publish`.")
        found = context.each(partial(refreshed, context), sorted(known, key=lambda one: (one.name, one.job)))
    records, unasked = [record for record, _ in found], [(record.job, why) for record, why in found if why]
    if batch:
        write_batch_report(batch)
    if as_json:
        print_json(record.model_copy(update={"problem": why or record.problem}) for record, why in found)
    else:
        rows = [[one_line(one.job, 40), standing(one), one.ci or "", one.url or one.branch] for one in records]
        screen.table(["JOB", "STATUS", "CI", "WHERE"], rows)
        screen.line(f"{count(len(records), 'job')}: {totals_text(records)}.")
        show_problems(screen, [(record.job, record.problem) for record in records if record.problem])
    show_problems(screen, [(job, f"Shown as last seen. {why}") for job, why in unasked])
    raise typer.Exit(3 if unasked else 0)
