"""Make an image from the host's Debian mirror, for hosts that reach no registry.

These are debootstrap's two stages. The host downloads the packages and repacks the essential ones as a root file
system; the engine then installs them, without network. So the caller need not be root.
"""

import io
import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..deadline import Deadline
from ..sandbox.debian import Mirror, open_mirror
from ..text import count
from .docker import Progress, archive_of, build, engine_errors

if TYPE_CHECKING:
    from docker import APIClient

LABEL = "loopbox.mirror"
_MERGED = ("bin", "sbin", "lib", "lib64")
_INSTALL = f"COPY debs /debs\nRUN sh /debs/install.sh\nLABEL {LABEL}=1\n"


def build_from_mirror(
    api: "APIClient", parent: str | None, packages: Sequence[str], deadline: Deadline, progress: Progress
) -> str:
    """Returns the id of an image that is `parent`, or else a minimal Debian, with `packages` installed."""
    with engine_errors("build an image from the host's Debian mirror"), open_mirror(deadline) as mirror:
        context = mirror.root / "context"
        debs = context / "debs"
        if parent is None:
            _gather_system(mirror, packages, context)
            start = "FROM scratch\nADD root.tar /\n"
        else:
            mirror.download(packages, debs, _installed(api, parent))
            start = f"FROM {parent}\n"
        shutil.copy(Path(__file__).with_name("install.sh"), debs)
        (context / "Dockerfile").write_text(start + _INSTALL)
        progress(f"Installing {count(len(list(debs.rglob('*.deb'))), 'package')}")
        return build(api, "the image", deadline, lambda line: None, path=str(context), network_mode="none")


def _gather_system(mirror: Mirror, packages: Sequence[str], context: Path) -> None:
    debs = context / "debs"
    wanted = ["?essential", "apt", "mawk", *(["usr-is-merged"] if mirror.has("usr-is-merged") else [])]
    essential = mirror.download(wanted, debs)
    mirror.download([*wanted, *packages], debs)
    (debs / "sources.list").write_text(mirror.sources())
    (debs / "essential").mkdir()
    with tarfile.open(context / "root.tar", "w") as root:
        for name in _MERGED:
            root.addfile(_entry(f"usr/{name}", tarfile.DIRTYPE))
            root.addfile(_entry(name, tarfile.SYMTYPE, f"usr/{name}"))
        # The scripts of some essential packages use awk before mawk's own has linked it.
        root.addfile(_entry("usr/bin/awk", tarfile.SYMTYPE, "mawk"))
        for deb in essential:
            mirror.deadline.check()
            _repack(deb.rename(debs / "essential" / deb.name), root)


def _entry(name: str, kind: bytes, target: str = "") -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.linkname = kind, 0o755, target
    return entry


def _repack(deb: Path, root: tarfile.TarFile) -> None:
    files = subprocess.run(["dpkg-deb", "--fsys-tarfile", deb], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(files)) as package:
        for entry in package:
            name = entry.name.removeprefix("./")
            if name in _MERGED or name.startswith(("usr/share/doc/", "usr/share/man/", "usr/share/locale/")):
                continue
            content = package.extractfile(entry) if entry.isfile() else None
            entry.name = _under_usr(name)
            if entry.islnk():
                entry.linkname = _under_usr(entry.linkname.removeprefix("./"))
            root.addfile(entry, content)


def _under_usr(name: str) -> str:
    return f"usr/{name}" if name.partition("/")[0] in _MERGED else name


def _installed(api: "APIClient", image: str) -> bytes:
    with (
        archive_of(api, image, "/var/lib/dpkg/status") as chunks,
        tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive,
    ):
        status = archive.extractfile("status")
        return status.read() if status else b""
