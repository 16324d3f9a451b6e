"""Choose an engine. Each is imported only when chosen, to keep start-up quick."""

from typing import Literal

from .box import Engine


def connect(kind: Literal["docker", "bubblewrap"]) -> Engine:
    """Raises SandboxError, with a remedy, if this machine has no such engine."""
    if kind == "bubblewrap":
        from .bubblewrap.engine import BubblewrapEngine

        return BubblewrapEngine.connect()
    from .docker.engine import DockerEngine

    return DockerEngine.connect()
