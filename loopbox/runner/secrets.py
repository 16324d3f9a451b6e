"""Values that go into a box on purpose, and keys that never do. Neither may reach a trace or a model."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from loopbox.agent.events import Prompted, Returned
from loopbox.agent.model import Remark
from loopbox.agent.models.endpoint import key_values
from loopbox.base.errors import InputError
from loopbox.base.secrets import SHORTEST_KEY, Masker
from loopbox.record.events import Event, Resumed, Saved, Started, Stopped, Typed


def secret_values(names: Iterable[str]) -> dict[str, str]:
    for name in names:
        if not os.environ.get(name):
            raise InputError(f"--secret {name}: that variable is not set. Export it first.")
    return {name: os.environ[name] for name in names}


def masked(event: Event, mask: Callable[[str], str]) -> Event:
    """The last line of defence, where the trace and the model's page are fed. Text that gets cut is masked earlier."""
    match event:
        case Remark() | Prompted():
            return replace(event, text=mask(event.text))
        case Returned():
            return replace(event, result=replace(event.result, text=mask(event.result.text)))
        case Typed(command, result):
            return Typed(mask(command), result and replace(result, text=mask(result.text)))
        case Stopped():
            return Stopped(replace(event.stop, text=mask(event.stop.text)))
        case Started() | Resumed():
            inputs = replace(event.inputs, instructions=mask(event.inputs.instructions))
            return replace(event, job={**event.job, "task": mask(event.job["task"])}, inputs=inputs)
        case Saved():
            changed, left_out = tuple(map(mask, event.files_changed)), tuple(map(mask, event.left_out))
            review = tuple(
                note.model_copy(update={"path": mask(note.path), "why": mask(note.why)}) for note in event.review
            )
            return replace(event, files_changed=changed, left_out=left_out, review=review)
    return event


def masker(secrets: Mapping[str, str]) -> Masker:
    return Masker([*secrets.values(), *(key for key in key_values() if len(key) >= SHORTEST_KEY)])
