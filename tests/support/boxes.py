"""Short ways to open a box and use it."""

import secrets
from dataclasses import dataclass

from loopbox.base.deadline import Deadline
from loopbox.sandbox.box import Engine
from loopbox.sandbox.policy import Policy

MIB = 1024**2


@dataclass(frozen=True)
class Place:
    engine: Engine
    image: str

    def open(self, folder, **settings):
        settings = {"image": self.image, "run_id": new_run_id(), **settings}
        return self.engine.open(folder, Policy(**settings), Deadline())


def new_run_id():
    return f"test-{secrets.token_hex(6)}"


def run(box, command, timeout=60, **options):
    return box.run(command, timeout=timeout, deadline=Deadline(), **options)


def execute(box, *argv, timeout=60, **options):
    return box.execute(argv, timeout=timeout, deadline=Deadline(), **options)


def out(box, command, **options):
    """The output of a command that must succeed."""
    result = run(box, command, **options)
    assert result.exit_code == 0, result
    return result.stdout.head.decode()


def made_by(api, run_id):
    """The containers and volumes of a run."""
    label = {"label": f"loopbox.run={run_id}"}
    return api.containers(all=True, filters=label) + (api.volumes(filters=label)["Volumes"] or [])
