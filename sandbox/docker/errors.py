"""The engine's failures as errors that say what to do. Light to import: the SDK loads only when it is used."""

from collections.abc import Iterator
from contextlib import contextmanager

from loopbox.base.errors import SandboxError
from loopbox.base.text import one_line


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    from docker.errors import APIError, DockerException
    from urllib3.exceptions import HTTPError

    try:
        yield
    except APIError as error:
        said = one_line(str(error.explanation or error), 500)
        raise SandboxError(f"The engine could not {doing}: {said}") from error
    except (DockerException, HTTPError, OSError) as error:
        raise SandboxError(f"Could not {doing}: {root_cause(error)}. `loopbox doctor` checks the engine.") from error


def root_cause(error: BaseException) -> str:
    """The system's own words, from under the layers that requests and urllib3 wrap them in."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return one_line(getattr(error, "strerror", None) or str(error) or type(error).__name__, 300)
