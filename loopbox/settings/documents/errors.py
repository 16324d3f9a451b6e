"""What can be wrong with a file."""

import re
from pathlib import Path
from typing import Literal

from loopbox.base.errors import InputError
from loopbox.base.text import one_line

DocumentFault = Literal["unreadable", "encoding", "syntax", "too_large", "too_deep", "too_many_items"]


class DocumentError(InputError):
    """`problem` is the message without the file's name, for a caller that names the place itself."""

    def __init__(self, name: str, kind: DocumentFault, problem: str) -> None:
        super().__init__(f"{name} {problem}")
        self.name, self.kind, self.problem = name, kind, problem

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.name, self.kind, self.problem)


def file_name(path: str | Path, what: str) -> str:
    """How a sentence about the file starts."""
    return f"The {re.sub(r'^[Tt]he ', '', what)} {one_line(str(path), 300)}"


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
