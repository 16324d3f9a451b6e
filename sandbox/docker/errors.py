"""The engine's failures as errors that say what to do. Light to import: the SDK loads only when it is used."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from loopbox.base.errors import SandboxError
from loopbox.base.text import one_line


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    import requests
    from docker.errors import APIError, DockerException, create_api_error_from_http_exception
    from urllib3.exceptions import HTTPError

    try:
        try:
            yield
        except requests.HTTPError as error:
            if not isinstance(error, APIError):  # Only the SDK's kind has the engine's own message.
                create_api_error_from_http_exception(error)
            raise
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


def likely_cause(info: Mapping[str, Any], image: Mapping[str, Any]) -> str | None:
    """Why a box may have failed to start, from what the engine says of itself and of the image."""
    own = {"x86_64": "amd64", "aarch64": "arm64"}.get(machine := info.get("Architecture", ""), machine)
    if own in ("amd64", "arm64") and image.get("Architecture", own) != own:
        return (
            f"The image is for {image['Architecture']}, and the engine runs on {own}. Use an image for {own}, or give "
            "the engine an emulator (QEMU's binfmt, or Rosetta in Docker Desktop)."
        )
    if info.get("DockerRootDir", "").startswith("/var/snap/"):
        return (
            "This is snap's Docker, whose confinement can refuse a container with no-new-privileges, as boxes are. "
            "Install Docker from a distribution's packages, or use --engine bubblewrap."
        )
    return None
