"""SWE-bench: its instances as jobs, and patches as its predictions.

Only an instance's id, issue text and image are read, so its reference patch and tests reach no run.
"""

from collections.abc import Mapping
from typing import Any

from loopbox.base.errors import InputError

MARK = "instance_id"
_TASK = "Resolve this issue by changing the project's source. Leave its existing tests as they are.\n\n"


def as_job(instance: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The job's own values, and the settings that its image needs, which flags may override."""
    for key in (MARK, "problem_statement"):
        if not (isinstance(instance.get(key), str) and instance[key].strip()):
            raise InputError(f"a SWE-bench instance needs text in `{key}`.")
    name = instance[MARK]
    image = next((instance[key] for key in ("image", "image_name", "docker_image") if instance.get(key)), None)
    implied = {
        "image": image or f"swebench/sweb.eval.x86_64.{name.replace('__', '_1776_')}:latest".lower(),
        "repo_in_image": "/testbed",
        "user": "root",
        "writable_root": True,
        "shell_init": "if [ -r /root/.bashrc ]; then . /root/.bashrc; fi",
    }
    return {"id": name, "task": _TASK + instance["problem_statement"]}, implied


def prediction(instance_id: str, model: str | None, patch: bytes) -> dict[str, str]:
    return {MARK: instance_id, "model_name_or_path": model or "loopbox", "model_patch": patch.decode(errors="replace")}
