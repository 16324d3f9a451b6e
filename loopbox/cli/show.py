import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.base.text import one_line

from .options import AsJson, InBatch, RunName
from .screen import Screen
from .streams import reader_has_left

if TYPE_CHECKING:
    from loopbox.agent.messages import Page


def command(
    run: RunName = "last",
    turn: Annotated[
        int | None, typer.Option("--turn", metavar="N", help="Print what the model was sent for this turn.")
    ] = None,
    following: Annotated[bool, typer.Option("--follow", "-f", help="Keep up with a live run until it ends.")] = False,
    batch: InBatch = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run did and how it ended, or what the model was sent at one turn.

    Example: loopbox show last --turn 3
    """
    from loopbox.base.deadline import Deadline
    from loopbox.record.receipt import to_json
    from loopbox.report.follow import follow
    from loopbox.report.history import read_history, shown_receipt, state_of
    from loopbox.report.results import run_named

    from .summary import summarise
    from .view import View

    folder, screen = run_named(run, batch), Screen(sys.stdout)
    if turn is not None:
        if following:
            raise InputError("--turn prints one page and --follow a whole run. Give one.")
        page = read_history(folder).page(turn)
        if as_json:
            _print_json(screen, page)
        else:
            _print_page(screen, page)
        return
    if following or not as_json:
        progress = Screen(sys.stderr) if as_json else screen
        view = View(progress)
        for entry in follow(folder, Deadline()) if following else folder.entries():
            view(entry)
            _print_what_was_asked(progress, entry.event)
            if reader_has_left(sys.stdout):
                return
    receipt = shown_receipt(folder)
    if as_json:
        screen.line(to_json(receipt))
    elif state_of(folder) == "running":
        screen.line("Still running.")
    else:
        summarise(screen, receipt)
    if edited := folder.remark_on_edit():
        (Screen(sys.stderr) if as_json else screen).line((edited, "yellow"))


def _print_what_was_asked(screen: Screen, event: object) -> None:
    """The live view leaves this out, since whoever watches it has just typed it."""
    from loopbox.agent.events import Prompted, Undone
    from loopbox.record.events import Started, Synced, Typed

    match event:
        case Started(job={"task": str(task)}) if task:
            screen.line(("task ", "dim"), task[:2000])
        case Prompted(text, "user"):
            screen.line(("user ", "dim"), text[:2000])
        case Undone():
            screen.line(("user ", "dim"), "/undo")
        case Synced():
            screen.line(("user ", "dim"), "/sync")
        case Typed(command):
            screen.line(("user ", "dim"), f"!{command[:2000]}")


def _print_page(screen: Screen, page: "Page") -> None:
    from loopbox.agent.messages import Prompt, Reply
    from loopbox.report.sheet import arguments

    def part(title: str, text: str) -> None:
        """Indented, so that no text can pass for a title."""
        screen.line((f"[{one_line(title, 200)}]", "bold cyan"))
        screen.line("".join(f"  {line}\n" if line else "\n" for line in text.split("\n")))

    part("system", page.system)
    part("tools", "\n".join(f"{tool.name}: {tool.description}\n  {json.dumps(tool.schema)}" for tool in page.tools))
    for message in page.messages:
        if isinstance(message, Prompt):
            part("user", message.text)
        elif isinstance(message, Reply):
            if message.reasoning:
                part("model thinks", message.reasoning)
            if message.text or not message.calls:
                part("model", message.text)
            for call in message.calls:
                part(f"model calls {call.tool}, {call.id}", "\n".join(f"{k}: {v}" for k, v in arguments(call)))
        else:
            part(f"{'result' if message.ok else 'error'} of {message.call_id}", message.text)


def _print_json(screen: Screen, page: "Page") -> None:
    from dataclasses import asdict

    from loopbox.agent.messages import Prompt, Reply, ToolResult

    roles = {Prompt: "user", Reply: "assistant", ToolResult: "tool"}
    messages = [{"role": roles[type(message)], **asdict(message)} for message in page.messages]
    screen.line(json.dumps({**asdict(page), "messages": messages}, indent=2))
