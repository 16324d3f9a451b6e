"""The host's side of `box_scripts/loopbox_count.py`, through which runners are watched from inside Python."""

import json

from loopbox.checks.spec import Check

from .base import FOLDER, Asked, Watch, box_script

_PTH = (
    f"import os, sys; sys.path.append('{FOLDER}/python'); "
    + "".join(
        f"os.path.exists('{FOLDER}/python/{name}.py') and __import__('{name}'); "
        for name in ("loopbox_count", "loopbox_lines")
    )
    + "sys.path.pop()\n"
)


def in_every_python() -> dict[str, str]:
    """The files that make every Python of a check load the watchers."""
    files = {f"python/{name}": box_script(name) for name in ("sitecustomize.py", "loopbox_count.py")}
    return files | {"start/python.sh": box_script("python.sh"), "shim.sh": box_script("shim.sh"), "loopbox.pth": _PTH}


def on_import(module: str, script: str, check: Check, asked: Asked) -> Watch:
    """Every Python of the check calls the script's `watch` once it has imported `module`."""
    files = in_every_python()
    wishes = {
        "keep_going": asked.keep_going,
        "only": asked.only,
        "hang_after": asked.hang_after,
        "traces": asked.traces,
    }
    files["asked.json"] = json.dumps({**wishes, "seconds": check.timeout})
    if not asked.only:
        first = min(asked.hang_after or check.timeout, 0.8 * check.timeout)
        files["hang_after"] = f"{first:.2f} {max(0.05, first / 50):.2f}\n"
    return Watch(files | {f"on_import/{module}": box_script(script)})
