"""What a command finds around it, on every engine: variables, a home, and room for temporary files."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from loopbox.base.errors import InputError

from .policy import GIB, Egress, Policy

HOME = "/home/loopbox"
HOSTNAME = "loopbox"
HOSTS = f"127.0.0.1\tlocalhost {HOSTNAME}\n::1\tlocalhost ip6-localhost ip6-loopback\n"

_VARIABLES = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # Python trusts bytecode by the source's size and whole second, so a quick edit would go unseen.
    "PYTHONDONTWRITEBYTECODE": "1",
    # What a program printed before its timeout should not die in its buffer.
    "PYTHONUNBUFFERED": "1",
}
# A file and not variables, so that a repository's own settings, and its tests', still win.
_GITCONFIG = b"[user]\n\tname = loopbox\n\temail = loopbox@localhost\n[safe]\n\tdirectory = *\n"


def image_path(image: Mapping[str, Any]) -> list[str]:
    """The folders on the PATH of an image, as the engine describes it."""
    settings = (image.get("Config") or {}).get("Env") or ()
    return next((one[5:] for one in settings if one.startswith("PATH=")), "/usr/bin:/bin").split(":")


def scratch_size(policy: Policy) -> int:
    """The size of each tmpfs. Their pages count as memory, so a full one must leave room to run."""
    return min(policy.memory // 4, 4 * GIB)


def variables(policy: Policy) -> dict[str, str]:
    chosen = {**_VARIABLES, "HOME": "/root" if policy.installer else HOME}
    if isinstance(policy.network, Egress):
        from . import egress

        chosen |= egress.environment(policy.network)
        names = [name for service in policy.services for name in service.names]
        direct = ",".join([chosen["no_proxy"], *names, *(f"127.0.0.1:{port}" for port in policy.handlers)])
        chosen |= dict.fromkeys(("no_proxy", "NO_PROXY"), direct.lstrip(","))
    return {**chosen, **policy.env}


def starting_files(policy: Policy) -> dict[str, bytes]:
    # An installer's home becomes part of an image, so nothing is put there.
    files = {} if policy.installer else {f"{HOME}/.gitconfig": _GITCONFIG}
    if isinstance(policy.network, Egress):
        from . import egress

        files |= egress.files(policy.network)
    return files


def exports(values: Mapping[str, str]) -> str:
    """Shell code that sets `values`. Errors never quote a value: it may be a secret."""
    for name, value in values.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError(f"{name!r} cannot name a variable in the box. Use letters, digits and underscores.")
        if "\0" in value:
            raise InputError(f"The value of {name} holds a NUL character, which no variable can. Remove it.")
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in values.items())
