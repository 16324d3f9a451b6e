"""Joining this process's streams to a program in a box."""

import os
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TextIO

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.escapes import Drawing
from loopbox.sandbox.box import Attached, Box, Terminal

from .attend import person_present
from .streams import reader_has_left

_CHUNK = 1 << 16
_READER_LEFT = 141


def relay(box: Box, command: str | None, out: TextIO, deadline: Deadline) -> int:
    """The program's exit status. It has a terminal if a person is at one, and plain streams otherwise."""
    terminal = _terminal(out) if person_present() and out.isatty() else None
    streams = {"stdout": out, "stderr": sys.stderr}
    drawings = {name: Drawing() for name, stream in streams.items() if stream.isatty()}
    with ExitStack() as stack:
        program = stack.enter_context(closing(box.attach(command, terminal, deadline=deadline)))
        if terminal:
            stack.enter_context(_raw(out, drawings["stdout"]))
        # A job in the shell's background would be stopped for reading the terminal.
        reading = not os.isatty(0) or _in_foreground()
        if not reading:
            program.end_input()
        while not program.ended:
            deadline.check()
            pieces = program.receive(0)
            for name, data in pieces:
                with suppress(OSError) if terminal else ExitStack():  # Its hang-up shows on reading.
                    streams[name].buffer.write(drawings[name](data) if name in drawings else data)
                    streams[name].flush()
            if reader_has_left(out) and not terminal:
                return _READER_LEFT
            waiting = [program.fileno(), *([0] if reading and not program.backlog else [])]
            if 0 in select.select(waiting, [], [], 0 if pieces or program.ended else POLL)[0]:
                reading = _pass_input(program)
                if terminal and not reading:
                    deadline.interrupt()
            if terminal and reading and (now := _terminal(out)) != terminal:
                program.resize(terminal := now)
        return program.exit_code(deadline)


def _pass_input(program: Attached) -> bool:
    """False at its end."""
    with suppress(OSError):
        if data := os.read(0, _CHUNK):
            program.send(data)
            return True
    program.end_input()
    return False


def _in_foreground() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return True


def _terminal(out: TextIO) -> Terminal:
    """Few images describe more than the common kinds, and nearly every terminal can pass for this one."""
    kind, rows, columns = os.environ.get("TERM", ""), 0, 0
    with suppress(OSError):
        columns, rows = os.get_terminal_size(out.fileno())
    return Terminal(
        kind if kind in ("dumb", "linux", "vt100", "xterm") else "xterm-256color", rows or 24, columns or 80
    )


@contextmanager
def _raw(out: TextIO, drawing: Drawing) -> Iterator[None]:
    """Unread input is dropped at the end: it may be the terminal's answer to the box, and must not reach a shell."""
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(OSError, termios.error):
            out.buffer.write(drawing.ending() if os.environ.get("TERM") != "dumb" else b"")
            out.flush()
            termios.tcsetattr(0, termios.TCSAFLUSH, before)
