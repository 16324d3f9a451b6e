"""The standard streams, prepared so that whoever reads them cannot change how a command ends."""

import io
import os
import sys
import warnings
from typing import TYPE_CHECKING, TextIO

from .screen import Screen

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Output(io.FileIO):
    """After an error of the kind `harmless`, all that is written is dropped."""

    def __init__(self, descriptor: int, harmless: type[OSError]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._harmless = harmless
        self.has_failed = False

    def write(self, data: "ReadableBuffer") -> int:
        if not self.has_failed:
            try:
                return super().write(data)
            except OSError as error:
                self.has_failed = True  # Or Python would try again as it exits, and end with status 120.
                if not isinstance(error, self._harmless):
                    raise
        return memoryview(data).nbytes


def prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed by the caller. Its descriptor must not go to a run's files.
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), mode, closefd=False))  # noqa: SIM115
    # A reader that has left wants no more. A result that a full disk did not take is an error.
    sys.stdout = _reopened(sys.stdout, BrokenPipeError)
    sys.stderr = _reopened(sys.stderr, OSError)
    warnings.showwarning = _show_warning
    warnings.simplefilter("default", UnicodeWarning)  # Said once for each file, whatever PYTHONWARNINGS holds.


def reader_has_left(stream: TextIO) -> bool:
    output = getattr(getattr(stream, "buffer", None), "raw", None)
    return isinstance(output, _Output) and output.has_failed


def _reopened(stream: TextIO, harmless: type[OSError]) -> TextIO:
    # What goes to a program, such as JSON, is UTF-8 whatever the locale.
    encoding = stream.encoding if stream.isatty() else "utf-8"
    buffer = io.BufferedWriter(_Output(stream.fileno(), harmless))
    return io.TextIOWrapper(buffer, encoding, errors="backslashreplace", line_buffering=True)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    Screen(sys.stderr).line(("warning: ", "bold yellow"), str(message))
