"""Packages from the host's own Debian mirror, for hosts that reach no registry.

The host's apt settings, sources and keys are only read. All state is in a private folder, so nothing is installed
on the host, no package's script runs on it, and the caller need not be root.
"""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.processes import communicate
from loopbox.base.text import readable

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_SETTINGS = """\
Dir::State::lists "{root}/lists";
Dir::State::status "{root}/status";
Dir::State::extended_states "{root}/extended_states";
Dir::Cache "{root}";
Dir::Log "{root}";
Dir::Etc::preferences "{root}/preferences";
Dir::Etc::preferencesparts "{root}/none";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "srcpkgcache.bin";
Debug::NoLocking "true";
APT::Sandbox::User "root";
APT::Install-Recommends "false";
APT::Install-Suggests "false";
Acquire::Languages "none";
Acquire::GzipIndexes "false";
Acquire::Retries "1";
Acquire::http::Timeout "20";
#clear APT::Architectures;
#clear APT::Update;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear AptCli::Hooks;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::DEP-11-icons;
#clear Acquire::IndexTargets::deb::DEP-11-icons-small;
#clear Acquire::IndexTargets::deb::Contents-deb;
"""


@dataclass(frozen=True)
class Mirror:
    """A private apt with fresh package lists."""

    root: Path
    deadline: Deadline

    def apt(self, *args: str, program: str = "apt-get", cwd: Path | None = None) -> str:
        return _run([program, "-q", "-c", str(self.root / "apt.conf"), *args], self.deadline, cwd)

    def has(self, package: str) -> bool:
        return package in self.apt("pkgnames", package, program="apt-cache").split()

    def download(self, packages: Sequence[str], into: Path, installed: bytes = b"") -> list[Path]:
        """Fetch `packages` and all they need on a system whose dpkg status file is `installed`."""
        into.mkdir(parents=True, exist_ok=True)
        (self.root / "status").write_bytes(installed)
        self.apt("-o", f"Dir::Cache::archives={into}", "install", "--download-only", "--yes", *packages)
        return sorted(into.glob("*.deb"))

    def sources(self) -> str:
        """The distribution's own sources as a sources.list, without credentials."""
        rows = self.apt("indextargets", "--format", "$(ORIGIN)|deb $(REPO_URI) $(RELEASE) $(COMPONENT)").splitlines()
        lines = {row.partition("|")[2] for row in rows if row.startswith(("Debian|", "Ubuntu|"))}
        return _USERINFO.sub("", "".join(f"{line}\n" for line in sorted(lines)))


@contextmanager
def open_mirror(deadline: Deadline) -> Iterator[Mirror]:
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise SandboxError("this host has no apt, and so no Debian mirror to fetch packages from")
    with tempfile.TemporaryDirectory(prefix="loopbox-apt-") as name:
        root = Path(name)
        for folder in ("lists/partial", "archives/partial", "none"):
            (root / folder).mkdir(parents=True)
        (root / "status").touch()
        (root / "apt.conf").write_text(_SETTINGS.format(root=root))
        (root / "preferences").write_text(_preferences())
        mirror = Mirror(root, deadline)
        try:
            complaint = mirror.apt("update")
        except SandboxError as error:
            complaint = str(error)  # A broken third-party source does not matter if the main one answered.
        if not mirror.has("dpkg"):
            raise SandboxError(f"the host's Debian mirror gave no package list; check `apt-get update`:\n{complaint}")
        yield mirror


def _preferences() -> str:
    """The host's release wins over third parties that ship packages of the same name."""
    release = "stable"
    with suppress(OSError):
        release = platform.freedesktop_os_release().get("VERSION_CODENAME", release)
    suites = (release, f"{release}-updates", f"{release}-security")
    return "".join(f"Package: *\nPin: release n={suite}\nPin-Priority: 990\n\n" for suite in suites)


def fetch_program(package: str, program: str, deadline: Deadline) -> Path:
    """Unpack one package into the cache, once, and find `program` in it. The host must have its libraries."""
    folder = folders.cache() / "programs" / package
    with folders.locked(folder.with_name(f"{package}.lock"), deadline):
        if not folder.exists():
            try:
                _unpack(package, folder, deadline)
            except SandboxError as error:
                raise SandboxError(f"{program} is missing; install {package}. Fetching it failed: {error}") from error
    for place in ("usr/bin", "usr/sbin", "bin", "sbin"):
        if (path := folder / place / program).is_file():
            return path
    raise SandboxError(f"The package {package} has no program named {program}. Install {program} yourself.")


def _unpack(package: str, folder: Path, deadline: Deadline) -> None:
    with open_mirror(deadline) as mirror, tempfile.TemporaryDirectory(dir=folder.parent) as name:
        work = Path(name)
        mirror.apt("download", package, cwd=work)
        _run(["dpkg-deb", "--extract", str(next(work.glob("*.deb"))), str(work / "files")], deadline)
        (work / "files").rename(folder)


def _run(argv: list[str], deadline: Deadline, cwd: Path | None = None) -> str:
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env={**os.environ, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        output = readable(communicate(process, deadline)[0])
    output = _USERINFO.sub("", output)
    if process.returncode:
        raise SandboxError(f"{argv[0]} ended with exit code {process.returncode}:\n{output[-1500:].strip()}")
    return output
