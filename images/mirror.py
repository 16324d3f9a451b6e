"""Make an image from the host's Debian mirror, for hosts that reach no registry.

These are debootstrap's two stages. The host downloads the packages and repacks the essential ones as a root file
system; a container without network installs them, and its files are imported. So the caller need not be root, and no
package's script runs on the host.
"""

import io
import subprocess
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import docker

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import SetupError
from loopbox.base.text import count, readable
from loopbox.sandbox.debian import Mirror, open_mirror
from loopbox.sandbox.docker.archive import pack_folder
from loopbox.sandbox.docker.box import INSTALLER_CAPABILITIES
from loopbox.sandbox.docker.container import Config, Container, bare_config
from loopbox.sandbox.docker.errors import engine_errors
from loopbox.sandbox.docker.stream import ask, endpoint
from loopbox.sandbox.identity import Identity

from .docker import Progress, discard, files_of
from .recipe import FROM_MIRROR, Recipe

_MERGED = ("bin", "sbin", "lib", "lib64")
_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CHUNK = 1024**2


def build_from_mirror(api: docker.APIClient, recipe: Recipe, deadline: Deadline, progress: Progress) -> None:
    with engine_errors("build an image"), open_mirror(deadline) as mirror, ExitStack() as stack:
        debs = mirror.root / "debs"
        if recipe.parent:
            base = recipe.parent.tag
            mirror.download(recipe.packages, debs, _installed(api, base, deadline))
        else:
            base = _import(api, [_root(_download_system(mirror, recipe.packages, debs), deadline)], deadline)
            stack.callback(discard, api, base)
        progress(f"Installing {count(len(list(debs.rglob('*.deb'))), 'package')}")
        container = stack.enter_context(Container(api, _config(base, recipe)))
        container.start(deadline)
        url, blocks = endpoint(api, f"/containers/{container.id}/archive"), pack_folder(debs, Identity(0, 0), deadline)
        ask("take the packages", lambda: api.put(url, blocks, params={"path": "/tmp"}).raise_for_status(), deadline)
        _run(container, [Path(__file__).with_name("install.sh").read_text(), *recipe.instructions("RUN")], deadline)
        progress("Saving the image")
        with api.get(url, params={"path": "/"}, headers={"Accept-Encoding": "identity"}, stream=True) as files:
            files.raise_for_status()
            changes = [f"ENV {_PATH}", *recipe.variables, f"LABEL {FROM_MIRROR}=1"]
            _import(api, files.iter_content(_CHUNK), deadline, repo=recipe.tag, changes=changes)


def _config(image: str, recipe: Recipe) -> Config:
    config = bare_config(image, {"loopbox.run": "image"})
    config |= {"User": "0:0", "Env": [_PATH, f"PACKAGES={' '.join(recipe.packages)}"]}
    config["HostConfig"] |= {
        "ReadonlyRootfs": False,
        "CapAdd": INSTALLER_CAPABILITIES,
        # dpkg is several times faster in a volume than on some storage drivers.
        "Mounts": [{"Type": "volume", "Target": folder} for folder in ("/etc", "/tmp", "/usr", "/var")],
    }
    return config


def _run(container: Container, scripts: Sequence[str], deadline: Deadline) -> None:
    output = b""
    with closing(container.shell("0:0", deadline)) as shell:
        steps = "".join(f"(\n{script}\n)\n[ $? = 0 ] || exit 1\n" for script in scripts)
        shell.send(f"{{\n{steps}exit 0\n}} </dev/null 2>&1\n".encode())
        while not shell.ended:
            deadline.check()
            output = (output + b"".join(data for _, data in shell.receive(POLL)))[-2000:]
        if shell.exit_code(deadline):
            raise SetupError(f"the packages did not install:\n{readable(output).strip()}")


def _import(api: docker.APIClient, blocks: Iterable[bytes], deadline: Deadline, **query: str | list[str]) -> str:
    def until_deadline() -> Iterator[bytes]:
        for block in blocks:
            deadline.check()
            yield block

    def request() -> str:
        url = endpoint(api, "/images/create")
        response = api.post(url, until_deadline(), params={"fromSrc": "-", **query}, timeout=None)
        if not response.ok or "status" not in (said := response.json()):
            raise SetupError(f"the engine did not import it: {readable(response.content[-500:])}")
        return str(said["status"])

    return ask("import an image", request, deadline)


def _installed(api: docker.APIClient, image: str, deadline: Deadline) -> bytes:
    with files_of(api, image, deadline) as files:
        return files.read("/var/lib/dpkg/status")


def _download_system(mirror: Mirror, packages: Sequence[str], debs: Path) -> list[Path]:
    """Returns the essential packages, which it puts in a folder of their own."""
    wanted = ["?essential", "apt", "mawk", *(["usr-is-merged"] if mirror.has("usr-is-merged") else [])]
    essential = mirror.download(wanted, debs)
    mirror.download([*wanted, *packages], debs)
    (debs / "sources.list").write_text(mirror.sources())
    (debs / "essential").mkdir()
    return [deb.rename(debs / "essential" / deb.name) for deb in essential]


def _root(debs: Sequence[Path], deadline: Deadline) -> bytes:
    start = [
        *(_entry(f"usr/{name}", tarfile.DIRTYPE) for name in _MERGED),
        *(_entry(name, tarfile.SYMTYPE, f"usr/{name}") for name in _MERGED),
        # The scripts of some essential packages use awk before mawk's own has linked it.
        _entry("usr/bin/awk", tarfile.SYMTYPE, "mawk"),
    ]
    data, seen = io.BytesIO(), {entry.name for entry in start}
    with tarfile.open(fileobj=data, mode="w") as root:
        for entry in start:
            root.addfile(entry)
        for deb in debs:
            deadline.check()
            _repack(deb, root, seen)
    return data.getvalue()


def _entry(name: str, kind: bytes, target: str = "") -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.linkname = kind, 0o755, target
    return entry


def _repack(deb: Path, root: tarfile.TarFile, seen: set[str]) -> None:
    unpacked = subprocess.run(["dpkg-deb", "--fsys-tarfile", deb], capture_output=True, check=False)
    if unpacked.returncode:
        raise SetupError(readable(unpacked.stderr).strip())
    with tarfile.open(fileobj=io.BytesIO(unpacked.stdout)) as package:
        for entry in package:
            name = _under_usr(entry.name.removeprefix("./"))
            if name in seen or name.startswith(("usr/share/doc/", "usr/share/man/", "usr/share/locale/")):
                continue
            seen.add(name)
            content = package.extractfile(entry) if entry.isfile() else None
            entry.name = name
            if entry.islnk():
                entry.linkname = _under_usr(entry.linkname.removeprefix("./"))
            root.addfile(entry, content)


def _under_usr(name: str) -> str:
    return f"usr/{name}" if name.partition("/")[0] in _MERGED else name
