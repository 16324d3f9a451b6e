import sys

from .options import AsJson, RunName
from .screen import Screen


def command(run: RunName = "last", as_json: AsJson = False) -> None:
    """Show what a run did and how it ended.

    Example: loopbox show last
    """
    from ..receipt import to_json
    from ..store import find_run
    from .summary import summarise
    from .view import View

    folder, screen = find_run(run), Screen(sys.stdout)
    receipt = folder.receipt()
    if as_json:
        print(to_json(receipt))
        return
    view = View(screen)
    screen.line(("task ", "dim"), receipt.task[:2000])
    for entry in folder.entries():
        view(entry)
    if folder.live and not folder.finished:
        screen.line("Still running.")
    else:
        summarise(screen, receipt)
