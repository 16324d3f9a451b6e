"""A path in a setting is relative to the file that gives it, or to the current folder for a flag or a variable."""

import os
import re
from pathlib import Path
from typing import Any

from loopbox.workspaces.source import is_url

from .job import SETTINGS
from .traits import Trait
from .values import as_list


def anchored(name: str, value: Any, folder: Path) -> Any:
    """`value` with its paths made absolute. What has the wrong shape is left for validation to refuse."""
    if name == "hooks" and isinstance(value, dict):
        return {
            key.replace("-", "_"): item if key == "timeout" else _in_folder(item, folder) for key, item in value.items()
        }
    if name == "mount" and isinstance(items := as_list(value), list | tuple):
        return [
            os.path.join(folder, os.path.expanduser(one)) if isinstance(one, str) and one[:1] != ":" else one
            for one in items
        ]
    if name == "on_green":
        return _in_folder(value, folder)
    if not isinstance(value, str | os.PathLike) or not (SETTINGS[name].has(Trait.PATH) or name == "image"):
        return value
    text = os.fspath(value)
    if name == "repo" and is_url(text):
        return text
    path = os.path.abspath(os.path.join(folder, os.path.expanduser(text)))
    # A bare word is an image's name even if a file has it too.
    is_reference = name == "image" and not (
        re.search(r"/|(docker|container)file", text.lower()) and os.path.isfile(path)
    )
    return text if is_reference and not text.startswith(".") else path


def _in_folder(command: Any, folder: Path) -> Any:
    if isinstance(command, list):
        return [_in_folder(item, folder) for item in command]
    given = {"cmd": command} if isinstance(command, str) else command
    return {**given, "cwd": str(folder / str(given.get("cwd") or ""))} if isinstance(given, dict) else given
