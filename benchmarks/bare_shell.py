"""One command through the channel, and through a shell with no supervisor, which is open in the same box.

It prints three medians: the channel's `true`, the bare shell's `sh -c true`, and the bare shell's round trip alone.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.images.resolve import resolve_image
from loopbox.sandbox.docker.engine import DockerEngine
from loopbox.sandbox.policy import Policy


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    deadline = Deadline()
    with closing(DockerEngine.connect()) as engine, tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "workspace")).mkdir()
        policy = Policy(image=resolve_image(engine, "python", deadline, lambda text: None), run_id="bench")
        with engine.open(folder, policy, deadline) as box, closing(box.container.shell("1000", deadline)) as shell:

            def bare(code: bytes) -> None:
                shell.send(code + b"; echo $?\n")
                while not (said := shell.receive(1)):
                    assert not shell.ended
                assert said == [("stdout", b"0\n")]

            def ours() -> None:
                assert box.run("true", timeout=10, deadline=deadline).exit_code == 0

            works = (ours, lambda: bare(b"sh -c true"), lambda: bare(b":"))
            rounds = [[timed(work) for work in works] for _ in range(200)]
    print(*map(statistics.median, zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
