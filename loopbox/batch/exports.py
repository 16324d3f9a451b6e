"""How a result is written: as a line of JSON, and as a row that a spreadsheet shows as text."""

import csv
import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from loopbox.base.text import encodable, one_line

COLUMNS = (
    *("job", "verdict", "stopped_because", "repo", "model", "attempts", "turns", "seconds", "files_changed"),
    *("lines_added", "lines_removed", "input_tokens", "output_tokens", "total_cost_usd", "failing", "review"),
    *("patch_file", "id", "task", "answer", "refusal", "outcome", "proof"),
)
_LONGEST_CELL = 2000
# Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def as_line(fields: Mapping[str, Any], *, sort_keys: bool = False) -> bytes:
    """ASCII only, so that no reader splits it and no terminal obeys it."""
    text = encodable(json.dumps(fields, ensure_ascii=False, default=str))
    return json.dumps(json.loads(text), separators=(",", ":"), sort_keys=sort_keys).encode() + b"\n"


def as_csv(result: Mapping[str, Any]) -> bytes:
    flat = {
        **result,
        **result["usage"],
        "files_changed": len(result["files_changed"]),
        "proof": result["checks"]["proof"],
        "failing": ", ".join(result["checks"]["residual_failing"]),
        "review": ", ".join(dict.fromkeys(note["path"] for note in result["review"])),
    }
    return csv_line([flat[column] for column in COLUMNS])


def csv_line(values: Sequence[object]) -> bytes:
    cells = [_FORMULA.sub(r"\1'", one_line(v, _LONGEST_CELL)) if isinstance(v, str) else v for v in values]
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode()


def append_line(path: Path, line: bytes) -> int:
    """Add `line` on a line of its own, even after a torn one, and return where it starts."""
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = file.seek(0, os.SEEK_END)
        lead = b"\n" if size and os.pread(file.fileno(), 1, size - 1) != b"\n" else b""
        file.write(lead + line)
    return size + len(lead)
