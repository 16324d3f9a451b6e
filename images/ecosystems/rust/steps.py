"""Setting a Cargo project up, in two steps.

The first sees only the manifests, with empty programs for the sources. It fetches the dependencies, builds them, and
removes all that was built of the project's own packages. The second puts that build into the workspace. So a check
compiles just the project, always from its own tree, and a new commit costs no download.
"""

import re
import shlex

from loopbox.base.errors import SetupError
from loopbox.images.ecosystems.project import Project, within
from loopbox.images.ecosystems.setups import TOOLS, Found, Request, Setup, Step, Toolchain, Way
from loopbox.images.ecosystems.versions import NUMBER, asked_version, toolchain

_HOME = f"{TOOLS}/cargo"
TOOLCHAIN = Toolchain("rust", "rustc --version", variables={"CARGO_HOME": _HOME})

_SETTINGS = r"(.*/)?(Cargo\.(toml|lock)|\.cargo/config(\.toml)?)"
_ROOTS = r"(.*/)?(build|src/(lib|main)|(src/bin|tests|examples|benches)/[^/]+(/main)?)\.rs"
_CHANNELS = {"rust-toolchain.toml": r"""(?m)^channel *= *["']""", "rust-toolchain": r"""(?m)^(?:channel *= *["'])?"""}
_BUILT = '"$CARGO_HOME/built$(pwd | cksum | cut -d" " -f1)"'
_READABLE = 'chmod -R a+rX "$CARGO_HOME"'
_WARM = f"""\
cargo test --offline --no-run {{}}
own=$(awk -F'"' '/^\\[/ && name {{{{ print "-p", name; name = "" }}}} /^name/ {{{{ name = $2 }}}}
    /^source/ {{{{ name = "" }}}} END {{{{ if (name) print "-p", name }}}}' Cargo.lock)
[ "$own" ] && cargo clean --offline $own && rm -rf target/debug/incremental && mv target {_BUILT}
{_READABLE}"""


def is_extension(project: Project) -> bool:
    manifest = project.toml("Cargo.toml")
    binds = {"pyo3", "pyo3-ffi", "napi", "neon", "magnus", "rb-sys"}.intersection(
        [*manifest["dependencies"].names, *manifest["workspace"]["dependencies"].names]
    )
    owned = "cdylib" in manifest["lib"]["crate-type"].texts or any(map(project.has, ("pyproject.toml", "setup.py")))
    return bool(binds) and owned


def find_check(project: Project) -> Found | None:
    if not project.has("Cargo.toml"):
        return None
    workspace = project.toml("Cargo.toml")["workspace"]
    return Found("cargo test" + " --workspace" * bool(workspace and not workspace["default-members"]), "Cargo.toml")


def detect(project: Project, request: Request) -> Setup | None:
    if not project.has("Cargo.toml"):
        return None
    files = {path: project.read(path) or b"" for path in project.matching(_SETTINGS)}
    named = [
        within(path.rpartition("/")[0], root)
        for path in files
        for root in re.findall(r"""(?m)^(?:path|build) *= *["']([^"'\n]+\.rs)["']""", project.text(path))
    ]
    stubs = dict.fromkeys([*project.matching(_ROOTS), *filter(project.has, named)], b"fn main() {}\n")
    settings = "".join(project.text(path) for path in files if ".cargo/" in path)
    locked = project.has("Cargo.lock")
    # Cargo takes sources from a folder never to change, and a patch can change them.
    vendored = re.search(r"(?m)^directory *=", settings)
    flags = re.findall(r"--(?:workspace|all-features|no-default-features)\b", request.checks)
    fetch = Step(
        "cargo fetch" + " --locked" * locked,
        None if vendored else files | stubs,
        [Way("online", after=_READABLE if vendored else _WARM.format(shlex.join(dict.fromkeys(flags))))],
        saves_image=False,
        creates=_HOME,
        doing="Fetching and building the dependencies",
    )
    place = Way("offline", after=f"[ -e target ] || cp -r {_BUILT} target")
    steps = [fetch, Step("cargo fetch --offline", None, [place], only_workspace=True, doing="Warming the build")]
    tools = [_version(project, request), *["cargo-nextest"] * ("nextest" in request.checks)]
    return Setup(steps, "Cargo.toml, Cargo.lock" if locked else "Cargo.toml", image="build", toolchains=tools)


def _version(project: Project, request: Request) -> str:
    """`rust-version` is only the oldest that will do."""
    for path, lead in _CHANNELS.items():
        channel = re.search(lead + "(nightly|beta)", project.text(path))
        if channel and not ("rust" in request.toolchains or request.own_image):
            raise SetupError(
                f"{path} asks for Rust's {channel[1]}, and conda-forge has only its releases. To try the latest, add "
                "--toolchain rust. Or give an --image that has it."
            )
    return toolchain("rust", asked_version(project, "rust", {p: lead + NUMBER for p, lead in _CHANNELS.items()}), 2)
