import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import AsJson, Flags, RunHere, Trust, with_settings
from .screen import Screen


@with_settings(having(Trait.BOX))
def command(
    flags: Flags,
    run: RunHere = None,
    script: Annotated[
        str | None, typer.Option("--command", "-c", metavar="CMD", help="Run this, and end with its status.")
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Make what you change a new run, without asking.")] = False,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Open a terminal in a box like a run's, on its patched files.

    Example: loopbox shell last --keep
    """
    from loopbox.base.deadline import Deadline
    from loopbox.base.signals import interruptible
    from loopbox.record.receipt import to_json
    from loopbox.runner.replay.settings import users_settings
    from loopbox.runner.run import Caller
    from loopbox.runner.shell import Original, keep_patch, look_inside, work_by_hand
    from loopbox.sandbox.box import Box
    from loopbox.settings.config import layered
    from loopbox.workspaces.patch import listed

    from .attend import person_present
    from .choosing import chosen_run
    from .relay import relay
    from .shell_view import ShellView
    from .summary import summarise

    if as_json and not keep:
        raise InputError("--json prints the receipt of the new run, so it needs --keep.")
    if script is not None and not script.strip():
        raise InputError("-c is empty. Give a command, or leave it out for a terminal.")
    original = Original.of(chosen_run(run).run, users_settings(flags), layered({}), trust=trust)
    aside, statuses, spinner = Screen(sys.stderr), list[int](), ExitStack()
    at_prompt = script is None and sys.stdin.isatty()
    can_ask = at_prompt and person_present() and sys.stdout.isatty()
    view, out = ShellView(aside, terse=script is not None and not keep), sys.stderr if as_json else sys.stdout

    def work(box: Box, deadline: Deadline) -> None:
        spinner.close()
        if at_prompt:
            fate = " On exit, your changes become a new run." if keep else ""
            aside.line((f"In a box like run {original.folder.path.name}'s.{fate}", "bold"))
        with view.stepping_aside():
            statuses.append(relay(box, script, out, deadline))
        spinner.enter_context(view.spinning())

    @contextmanager
    def attending() -> Iterator[Caller]:
        with interruptible() as deadline, spinner:
            spinner.enter_context(view.spinning())
            yield Caller(deadline, view)

    with attending() as caller:
        receipt = work_by_hand(original, caller, work) if keep else None
        changed, patch = ((), b"") if keep else look_inside(original, caller, work)
    if changed and can_ask:
        aside.line(f"You changed {listed(changed)}.")
        if typer.confirm("Keep that as a new run, and check it?", default=None):
            with attending() as caller:
                receipt = keep_patch(original, caller, patch)
    if receipt:
        summarise(Screen(out), receipt)
    elif keep:
        aside.line("You changed nothing that a patch holds, so there is no new run.")
    elif changed and not can_ask:
        aside.line((f"Thrown away, as there was no --keep: your changes to {listed(changed)}.", "yellow"))
    if as_json:
        print(to_json(receipt) if receipt else "null")
    # At a prompt, the status is only that of whatever was typed last.
    own = statuses[0] if statuses and not (at_prompt and (keep or receipt)) else 0
    raise typer.Exit(own or (receipt.exit_status if receipt else 0))
