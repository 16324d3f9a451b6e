import sys
from contextlib import ExitStack, closing
from typing import Annotated

import typer

from loopbox.base.errors import InputError, LoopboxError, SandboxError
from loopbox.base.text import count
from loopbox.base.units import parse_seconds, size_text

from .question import agreed
from .screen import Screen


def command(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 12h or 7d; 0 means all.")] = "30d",
    unapplied: Annotated[
        bool, typer.Option("--unapplied", help="Also remove old runs whose patch passed and was never applied.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove without asking.")] = False,
) -> None:
    """Remove old runs, unused caches and leftover containers, after a preview.

    Example: loopbox gc --older-than 7d
    """
    from loopbox.ops import gc
    from loopbox.sandbox.docker.engine import DockerEngine
    from loopbox.sandbox.engines import connect
    from loopbox.workspaces.patch import listed

    try:
        age = parse_seconds(older_than)
    except ValueError:
        age = -1
    if age < 0 or (age and older_than.strip()[-1].isdigit()):  # A bare 30 would be seconds, and remove every run.
        raise InputError("--older-than needs a number and a unit, such as 12h or 7d.")
    on_disk = gc.on_disk(age, unapplied=unapplied)
    screen, found, failed = Screen(sys.stdout), list(on_disk.garbage), 0
    if kept := on_disk.unapplied:
        why = "whose patch passed and was never applied"
        screen.line(f"Keeping {count(len(kept), 'run')} {why}: {listed(kept)}. To remove those too, add --unapplied.")
    with ExitStack() as stack:
        try:
            engine = stack.enter_context(closing(connect("docker")))
            assert isinstance(engine, DockerEngine)
            found += gc.in_engine(engine, age)
        except SandboxError:
            screen.line(("No Docker engine answers, so only folders are looked at.", "dim"))
        stack.callback(gc.mend_signposts)
        if not found:
            screen.line("Nothing to remove.")
            return
        screen.table(["SIZE", "WHAT"], [["" if g.size is None else size_text(g.size), g.what] for g in found])
        if not (yes or agreed(screen, "removed")):
            return
        for item in found:
            try:
                item.remove()
            except (LoopboxError, OSError) as error:
                failed += 1
                screen.line((f"Kept {item.what}: {error}", "yellow"))
    screen.line(f"Removed {count(len(found) - failed, 'item')}.")
    raise typer.Exit(1 if failed else 0)
