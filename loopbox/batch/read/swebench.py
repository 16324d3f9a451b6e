"""SWE-bench's instances as jobs.

Only an instance's id, issue text and image are read, so its reference patch and tests reach no run.
"""

from collections.abc import Mapping
from typing import Any

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.settings.values import is_image_name

ID_KEY = "instance_id"
_TASK = "Resolve this issue by changing the project's source. Leave its existing tests as they are.\n\n"


def as_job(instance: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The job's own values, and the settings that its image needs, which flags may override."""
    for key in (ID_KEY, "problem_statement"):
        if not (isinstance(instance.get(key), str) and instance[key].strip()):
            raise InputError(f"a SWE-bench instance needs text in `{key}`.")
    name = instance[ID_KEY]
    given = next((instance[key] for key in ("image", "image_name", "docker_image") if instance.get(key)), None)
    image = given or f"swebench/sweb.eval.x86_64.{name.replace('__', '_1776_')}:latest".lower()
    if not (isinstance(image, str) and is_image_name(image)):
        raise InputError(
            f"an instance's image is a reference such as org/name:tag, and {one_line(str(image))!r} is none. "
            "Build the image, and give its tag.",
            setting="image",
        )
    implied = {
        "image": image,
        # In a shared image each instance has a branch. SWE-smith's always do, and their HEAD has none of the bugs.
        "ref": name if "swesmith." in image else f"{name}?",
        "repo_in_image": "/testbed",
        "user": "root",
        "writable_root": True,
        "shell_init": "if [ -r /root/.bashrc ]; then . /root/.bashrc; fi",
    }
    return {"id": name, "task": _TASK + instance["problem_statement"]}, implied
