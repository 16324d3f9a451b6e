"""One container on a lifeline.

Its main process only waits on a stdin that this process holds, under a uid that no command has. When this
process dies, the engine closes that stdin, the main process ends, and the engine removes the container.
"""

import secrets
import shlex
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound

from loopbox.base.deadline import POLL, Deadline
from loopbox.sandbox.shell.channel import PATIENCE, Channel, ShellCall

from .errors import engine_errors
from .stream import Exec, Hijacked, ask, endpoint

Config = dict[str, Any]
LIFELINE_UID = 65533


def bare_config(image: str, labels: dict[str, str]) -> Config:
    """A container that may do nothing. Callers add what theirs needs."""
    return {
        "Image": image,
        "Labels": labels,
        "Entrypoint": ["sh", "-c", "read -r line"],
        "User": f"{LIFELINE_UID}:{LIFELINE_UID}",
        "WorkingDir": "/",
        "Healthcheck": {"Test": ["NONE"]},
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "HostConfig": {
            "AutoRemove": True,
            "NetworkMode": "none",
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "IpcMode": "private",
            "LogConfig": {"Type": "none"},
        },
    }


class Container(AbstractContextManager["Container"]):
    def __init__(self, api: docker.APIClient, config: Config) -> None:
        self._api = api
        self._lifeline: Hijacked | None = None
        # Not abandoned at a deadline: the container would be made all the same, and nobody would remove it.
        with engine_errors("create a container"):
            create: Callable[[Config, str], Config] = api.create_container_from_config
            self.id: str = create(config, f"loopbox-{secrets.token_hex(6)}")["Id"]

    def __exit__(self, *error: object) -> None:
        self.remove()

    def start(self, deadline: Deadline, what: str = "a container") -> Hijacked:
        """Returns the lifeline, which also has its output."""
        with engine_errors(f"attach to {what}"):
            self._lifeline = Hijacked(self._api, f"/containers/{self.id}/attach?stream=1&stdin=1&stdout=1&stderr=1")
        ask(f"start {what}", lambda: self._api.start(self.id), deadline)
        return self._lifeline

    def start_unheld(self, deadline: Deadline) -> Hijacked:
        """For one that has another's lifeline. Returns its output, which must be read or closed."""
        with engine_errors("attach to a container"), ExitStack() as stack:
            output = stack.enter_context(
                closing(Hijacked(self._api, f"/containers/{self.id}/attach?stream=1&stdout=1&stderr=1"))
            )
            ask("start a container", lambda: self._api.start(self.id), deadline)
            stack.pop_all()
        return output

    def succeeds(self, script: str, user: str, deadline: Deadline) -> bool:
        """False too if it takes longer than a command should."""
        patience = Deadline(PATIENCE / 2)
        with closing(
            ask("run a command", lambda: Exec(self._api, self.id, user, ["sh", "-c", script]), deadline)
        ) as run:
            while not (run.ended or patience.over):
                deadline.check()
                run.receive(POLL)
            return run.ended and run.exit_code(deadline) == 0

    def shell(self, user: str, deadline: Deadline) -> Exec:
        return ask("start a shell in the box", lambda: Exec(self._api, self.id, user), deadline)

    def root_size(self, deadline: Deadline) -> int:
        """The bytes that it has written over its image."""

        def request() -> int:
            response = self._api.get(endpoint(self._api, f"/containers/{self.id}/json?size=1"), timeout=PATIENCE)
            response.raise_for_status()
            return max(0, int(response.json().get("SizeRw") or 0))

        return ask("measure a container", request, deadline)

    def output(self, argv: Sequence[str], user: str, deadline: Deadline) -> bytes:
        """The end of what a program writes, whatever its status."""
        call = ShellCall(4096)
        with closing(Channel(self.shell(user, deadline), "lb_workdir=/; lb_environment() { :; }")) as channel:
            channel.send(f"lb_call {call.token} /dev/null {shlex.join(argv)}")
            channel.follow(call, call.finished, Deadline(PATIENCE, deadline))
        deadline.check()
        output = call.stdout.output()
        return output.head + output.tail

    def remove(self) -> None:
        """Never raises: if the engine is out of reach, the lifeline is cut all the same."""
        with suppress(DockerException, OSError):
            remove_container(self._api, self.id)
        if self._lifeline:
            self._lifeline.close()


def remove_container(api: docker.APIClient, container: str) -> None:
    """Returns once it is gone, whoever removes it."""
    try:
        api.remove_container(container, v=True, force=True)
    except NotFound:
        pass
    except APIError as error:
        if error.status_code != 409:
            raise
        api.post(endpoint(api, f"/containers/{container}/wait?condition=removed"), timeout=PATIENCE)
