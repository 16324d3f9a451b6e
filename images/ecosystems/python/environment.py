"""The toolchains `uv` and `python`."""

from loopbox.images.ecosystems.setups import DOWNLOADS, ENVIRONMENT, TOOLS, Step, Toolchain, Way

INDEX_PREFIXES = ("PIP_", "UV_")
UV_PACKAGE = "'uv~=0.14.0'"
INSTALL_WHEELS = f"python3 -m pip install -q --cache-dir {DOWNLOADS}/pip --only-binary :all:"
PINS = "/tmp/loopbox-pins.txt"
OVERRIDES = "/tmp/loopbox-overrides.txt"
OWN_NAMES = "/tmp/loopbox-own.txt"
"""Lists the project's own packages. uv leaves them out, so that no namesake comes from an index."""
ONLY_AS_TOLD = {"UV_NO_CONFIG": "1", "UV_NO_SOURCES": "1"}
THIS_PYTHON = '--python "$(command -v python3)"'
# Boxes cannot write bytecode, so each command would compile all that it imports. With -I -S, no package's code runs.
BASE_PYTHON = 'base=$(readlink -f "$(command -v python3)")'
COMPILE = f""""$base" -I -S -m compileall -qq -j0 -x '/(pip|tests?|lexers)/' {ENVIRONMENT}/lib"""
# /tmp is no part of an image.
SETUP_VARIABLES = {
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_NO_INPUT": "1",
    "PIP_CACHE_DIR": "/tmp/pip-cache",
    "UV_BREAK_SYSTEM_PACKAGES": "1",
    "UV_CACHE_DIR": f"{DOWNLOADS}/uv",
    "UV_LINK_MODE": "copy",
    "UV_HTTP_TIMEOUT": "180",
}


def fetching(command: str, place: str, doing: str) -> Step:
    """A step that fills a volume at `place` with a tool of loopbox's choice, from the package index."""
    return Step(
        command,
        files={},
        ways=[Way("guarded")],
        saves_image=False,
        creates=place,
        index_prefixes=INDEX_PREFIXES,
        trusted=True,
        doing=doing,
    )


UV = Toolchain(
    name="uv",
    # From the package index, which a host that reaches no conda-forge still has. This build runs in any image.
    fetch=fetching(
        "python3 -m pip install -q --only-binary :all: --platform musllinux_1_1_$(uname -m) "
        f"--platform musllinux_1_2_$(uname -m) --target /tmp/uv {UV_PACKAGE} && cp -r /tmp/uv/bin {TOOLS}/uv",
        f"{TOOLS}/uv",
        "Fetching uv",
    ),
    # A check's `uv run` must not try to install anything.
    variables={"UV_NO_SYNC": "1", "UV_PYTHON_DOWNLOADS": "never"},
)
PYTHON = Toolchain(
    name="python",
    version="python3 -V",
    needs=("uv",),
    environment=Step(
        f'uv venv -q --allow-existing --python "$(command -v python3)" {ENVIRONMENT} && uv pip install -q pip pytest',
        files={},
        ways=[Way("guarded", {"UV_NO_BUILD": "1"}, BASE_PYTHON, COMPILE)],
        saves_image=False,
        creates=ENVIRONMENT,
        index_prefixes=INDEX_PREFIXES,
        trusted=True,
        doing="Making a virtual environment",
    ),
    variables={"VIRTUAL_ENV": ENVIRONMENT, "UV_PROJECT_ENVIRONMENT": ENVIRONMENT, "TOX_CURRENT_ENV": "true"},
)
