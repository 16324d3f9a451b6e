"""The engine's image calls, with a deadline, and with errors that say what to do."""

import tarfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from loopbox.base.deadline import Cancelled, Deadline, in_background
from loopbox.base.errors import SandboxError, SetupError
from loopbox.base.text import one_line, readable
from loopbox.sandbox.box import Engine
from loopbox.sandbox.docker.errors import engine_errors

if TYPE_CHECKING:
    from docker import APIClient
    from requests import Response

Progress = Callable[[str], None]
Event = dict[str, Any]


def api_of(engine: Engine) -> "APIClient | None":
    """None for an engine that has no images."""
    return getattr(engine, "api", None)


def inspect(api: "APIClient", reference: str, deadline: Deadline) -> dict[str, Any] | None:
    from docker.errors import NotFound

    look_up: Callable[[str], dict[str, Any]] = api.inspect_image
    with engine_errors(f"look up the image {reference}"), suppress(NotFound):
        return deadline.result(in_background(lambda: look_up(reference)))
    return None


def discard(api: "APIClient", image: str) -> None:
    """For an image that is of no more use. One that cannot be removed does no harm."""
    with suppress(SandboxError), engine_errors("remove an image"):
        api.remove_image(image)


def pull(api: "APIClient", reference: str, deadline: Deadline, progress: Progress, platform: str | None = None) -> None:
    def show(event: Event) -> None:
        if event.get("status") == "Pull complete":
            progress(f"Pulled layer {event.get('id')}")

    start = partial(api.pull, reference, stream=True, decode=True, platform=platform)
    _follow(api, f"pull {reference}", start, show, deadline)


def build(api: "APIClient", name: str, deadline: Deadline, progress: Progress, **options: Any) -> str:
    """Returns the image's id. The engine removes the build's containers, also when this process dies."""
    ids = []

    def show(event: Event) -> None:
        if "ID" in event.get("aux", {}):
            ids.append(str(event["aux"]["ID"]))
        elif event.get("stream", "").startswith(("Step ", "STEP ")):
            progress(one_line(event["stream"]))

    _follow(api, f"build {name}", lambda: api.build(rm=True, forcerm=True, decode=True, **options), show, deadline)
    if not ids:
        raise SetupError(f"Could not build {name}: the engine ended the build without an image. Try again.")
    return ids[-1]


def _follow(
    api: "APIClient",
    doing: str,
    start: Callable[[], Iterable[Event]],
    show: Callable[[Event], None],
    deadline: Deadline,
) -> None:
    """The engine stops a pull or a build when its connection closes, so a deadline closes it."""
    from docker.errors import APIError

    abandoned, mine = threading.Event(), threading.local()
    responses: list[Response] = []

    def remember(response: "Response", **options: object) -> None:
        # The client hands out only the events, and other threads share it.
        if hasattr(mine, "reading"):
            responses.append(response)

    def read() -> None:
        mine.reading = True
        tail: deque[str] = deque(maxlen=40)
        try:
            for event in start():
                if abandoned.is_set():
                    return
                if "error" in event:
                    raise SetupError(readable(f"Could not {doing}: {event['error']}\n{''.join(tail)[-2000:]}").strip())
                tail.append(event.get("stream", ""))
                show(event)
        except APIError as error:
            raise SetupError(readable(f"Could not {doing}: {error.explanation}")) from error
        finally:
            api.hooks["response"].remove(remember)
            for response in responses:
                response.close()

    api.hooks["response"].append(remember)
    try:
        with engine_errors(doing):
            deadline.result(in_background(read))
    except Cancelled:
        abandoned.set()
        for response in responses:
            with suppress(AttributeError, OSError, RuntimeError, ValueError):
                response.raw.shutdown()
        raise


class ImageFiles:
    """The files of an image, through a container that is never started."""

    def __init__(self, api: "APIClient", container: str, deadline: Deadline) -> None:
        self._api, self._container, self._deadline = api, container, deadline

    @contextmanager
    def archive(self, path: str) -> Iterator[tarfile.TarFile]:
        """To be read once, from start to end. A path that ends in `/.` must be a folder's, and gives what it holds."""
        from loopbox.sandbox.docker.stream import endpoint

        api, plain = self._api, {"Accept-Encoding": "identity"}
        url = endpoint(api, f"/containers/{self._container}/archive")
        asked = in_background(lambda: api.get(url, params={"path": path}, headers=plain, stream=True, timeout=60))
        with self._deadline.result(asked) as response:
            if response.status_code == 404 or "not a directory" in ("" if response.ok else response.text):
                raise FileNotFoundError(path)
            response.raise_for_status()
            with tarfile.open(fileobj=response.raw, mode="r|", encoding="utf-8") as archive:
                yield archive

    def read(self, path: str, limit: int = -1) -> bytes:
        """Nothing for a folder or a link."""
        with self.archive(path) as archive:
            member = next(iter(archive))
            file = archive.extractfile(member) if member.isreg() else None
            return file.read(limit) if file else b""


@contextmanager
def files_of(api: "APIClient", image: str, deadline: Deadline) -> Iterator[ImageFiles]:
    from loopbox.sandbox.docker.container import Container, bare_config

    with Container(api, bare_config(image, {"loopbox.run": "image"})) as container:
        yield ImageFiles(api, container.id, deadline)
