"""Another agent's programs, in a volume that only the agent's box gets, and that is on no PATH."""

import shlex
from collections.abc import Sequence

from .ecosystems.python.environment import HEEDS
from .ecosystems.setups import DOWNLOADS, TOOLS, Step, Way
from .toolchains import from_conda_forge

PLACE = f"{TOOLS}/.agent"
_COMPILE = "-I -S -W ignore -m compileall -qq -j0 -x '/(pip|tests?|idlelib)/'"
_PIP = f"python3 -m pip install -q --cache-dir {DOWNLOADS}/pip --only-binary :all:"


def installing(packages: Sequence[str], python: str | None) -> Step:
    """From wheels only, so no package's code runs with a network. Its Python is its own, whatever the image has."""
    wanted = shlex.join(packages)
    command = f"{_PIP} --no-deps --no-compile --target {PLACE} {wanted}"
    if python:
        own = f"{PLACE}/bin/python"
        command = " && ".join(
            [
                from_conda_forge(f"python={python}", PLACE).command,
                f"{_PIP} --target /tmp/uv 'uv~=0.14.0'",
                f"/tmp/uv/bin/uv pip install -q --no-config --no-build --python {own} {wanted}",
                # The volume is read-only in a box, so each start would compile all that it imports.
                f"{{ {own} {_COMPILE} {PLACE}/lib/python{python} || :; }}",
            ]
        )
    doing = f"Fetching {packages[0]}"
    return Step(command, {}, [Way("guarded")], saves_image=False, creates=PLACE, heeds=HEEDS, own=True, doing=doing)
