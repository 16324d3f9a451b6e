"""Patches as SWE-bench's predictions.

A prediction is JSON text, which the harness saves as UTF-8. So a file whose diff has other bytes is given as git's
binary patch, which is ASCII.
"""

import base64
import hashlib
import re
import string
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.record.store import RunFolder
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.git import Git
from loopbox.workspaces.store.foreign import copy_recorded

from .read.swebench import ID_KEY

_SECTION_START = re.compile(rb"(?<=\n)(?=diff --git )")
_INDEX = re.compile(rb"^index ([0-9a-f]+)\.\.([0-9a-f]+)(.*)\n", re.MULTILINE)
_LINE_LENGTHS = string.ascii_uppercase + string.ascii_lowercase
"""A line of a binary patch opens with the letter for its number of bytes, from 1 to 52."""


def prediction(instance_id: str, model: str | None, patch: bytes, run: RunFolder | None) -> dict[str, str]:
    """Raises LoopboxError if the patch needs its run's files, and they are gone."""
    try:
        text = patch.decode()
    except UnicodeDecodeError:
        text = _restated(patch, run)
    return {ID_KEY: instance_id, "model_name_or_path": model or "loopbox", "model_patch": text}


def _restated(patch: bytes, run: RunFolder | None) -> str:
    if run is None:
        raise InputError("its patch is not UTF-8, and its run's folder is gone.")
    with tempfile.TemporaryDirectory(prefix="loopbox-") as scratch:
        git_dir, deadline = Path(scratch, "baseline.git"), Deadline()
        copy_recorded(run.baseline, git_dir, deadline)  # The folder may have come from elsewhere.
        adopted = Baseline(git_dir).adopt(patch, exact=True, max_bytes=2 * len(patch), deadline=deadline)
        return as_text(adopted.data, lambda name: Git(git_dir)("cat-file", "blob", name, deadline=deadline))


def as_text(patch: bytes, read_blob: Callable[[str], bytes]) -> str:
    """A patch with the same effect as this one, which git wrote."""
    sections = []
    for section in _SECTION_START.split(patch):
        try:
            sections.append(section.decode())
        except UnicodeDecodeError:
            sections.append(_as_binary(section, read_blob))
    return "".join(sections)


def _as_binary(section: bytes, read_blob: Callable[[str], bytes]) -> str:
    index = _INDEX.search(section)
    assert index, "git quotes names, so only a hunk has other bytes, and every hunk follows an index line"
    old, new = (read_blob(name.decode()) if name.strip(b"0") else None for name in index.group(1, 2))
    header = f"{section[: index.start()].decode()}index {_blob_id(old)}..{_blob_id(new)}{index[3].decode()}\n"
    return f"{header}GIT binary patch\n{_literal(new or b'')}\n{_literal(old or b'')}\n"


def _blob_id(data: bytes | None) -> str:
    return "0" * 40 if data is None else hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


def _literal(data: bytes) -> str:
    packed, size = zlib.compress(data), len(_LINE_LENGTHS)
    pieces = (packed[start : start + size] for start in range(0, len(packed), size))
    lines = (f"{_LINE_LENGTHS[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n" for piece in pieces)
    return f"literal {len(data)}\n{''.join(lines)}"
