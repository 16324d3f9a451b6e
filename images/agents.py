"""Another agent's programs, in a volume that only the agent's box gets, and that is on no PATH."""

import shlex
from collections.abc import Sequence

from .ecosystems.python.environment import INSTALL_WHEELS, UV_PACKAGE, fetching
from .ecosystems.setups import TOOLS, Step
from .toolchains import from_conda_forge

PLACE = f"{TOOLS}/.agent"
_COMPILE = "-I -S -W ignore -m compileall -qq -j0 -x '/(pip|tests?|idlelib)/'"


def installing(packages: Sequence[str], python: str | None) -> Step:
    """From wheels only, so no package's code runs with a network. Its Python is its own, whatever the image has."""
    wanted = shlex.join(packages)
    command = f"{INSTALL_WHEELS} --no-deps --no-compile --target {PLACE} {wanted}"
    if python:
        own = f"{PLACE}/bin/python"
        command = " && ".join(
            [
                from_conda_forge(f"python={python}", PLACE).command,
                f"{INSTALL_WHEELS} --target /tmp/uv {UV_PACKAGE}",
                f"/tmp/uv/bin/uv pip install -q --no-config --no-build --python {own} {wanted}",
                # The volume is read-only in a box, so each start would compile all that it imports.
                f"{{ {own} {_COMPILE} {PLACE}/lib/python{python} || :; }}",
            ]
        )
    return fetching(command, PLACE, f"Fetching {packages[0]}")
