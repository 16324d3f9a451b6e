"""A workspace carried in a volume, for an engine that cannot or should not mount the host's folder.

A second container, the holder, owns the volume and runs none of the box's code. So the workspace outlives a box
that is replaced, and can be read when the box has no memory or pids left.
"""

import io
import posixpath
import shlex
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.tree import Tree
from loopbox.sandbox.environment import HOME
from loopbox.sandbox.identity import Identity
from loopbox.sandbox.policy import GIB, Copy
from loopbox.sandbox.shell.channel import STATE, Broken, Channel, ShellCall

from .archive import pack_files, pack_folder, reshape, unpack
from .box import Blueprint, Mount
from .container import Container, bare_config
from .disk import size_of
from .listing import LIST, FileState, parse_listing
from .stream import ask, endpoint

_ETC, _COPIES = "/.loopbox-etc", "/.loopbox-copy-"
_ROOT = Identity(0, 0)
_ARGUMENT_BYTES = 24_000
_LISTING_BYTES = 512 * 1024**2


class Volume:
    def __init__(self, blueprint: Blueprint, folder: Path, etc: dict[str, str]) -> None:
        """`etc` has the files to mount in the box's /etc, by name."""
        self._blueprint, self._folder, self._etc = blueprint, folder, etc
        self._known: dict[bytes, FileState] = {}
        self._channel: Channel | None = None
        self._busy = threading.Lock()
        config = bare_config(blueprint.image["Id"], blueprint.labels)
        config["User"] = "0:0"  # or its shells would get no capabilities
        options = {"NoCopy": True, "Labels": blueprint.labels}
        self._places = {folder: f"{_COPIES}{n}" for n, folder in enumerate(map(_folder_for, blueprint.policy.copies))}
        targets = [blueprint.policy.workdir, *([_ETC] if etc else []), *self._places.values()]
        config["HostConfig"] |= {
            "CapAdd": ["CHOWN", "DAC_OVERRIDE", "FOWNER"],
            "Tmpfs": {STATE: "rw,exec,size=16m"},
            "Mounts": [{"Type": "volume", "Target": target, "VolumeOptions": options} for target in targets],
        }
        self._holder = Container(blueprint.api, config)

    def fill(self, deadline: Deadline) -> list[Mount]:
        """Copy the folder in. Returns the mounts that give it to a box."""
        policy = self._blueprint.policy
        self._holder.start(deadline)
        owner, links = self._blueprint.identity, list[tuple[str, str]]()
        self._upload(policy.workdir, pack_folder(self._folder, owner, deadline, links.append), deadline)
        making = [f"ln -s -- {shlex.join(link)} && chown -h {owner} {shlex.quote(link[1])}" for link in links]
        etc = [f"cp -a /etc/. {_ETC}"] if self._etc else []
        for script in (*making, " && ".join([f"chown {owner} . && chmod 755 .", *etc])):
            self._run(script, lambda data: None, deadline)
        self._known = self._list(deadline)
        mounts = [Mount(self._holder.id, policy.workdir, policy.read_only_workspace, "container")]
        if self._etc:  # A volume cannot be mounted on a file, so the box gets a copy of the whole folder.
            self._upload(_ETC, pack_files(self._etc), deadline)
            mounts.append(Mount(self._name_of(_ETC, deadline), "/etc", not policy.writable_root, "volume"))
        for copy in policy.copies:
            place, around = self._places[_folder_for(copy)], shlex.quote(_folder_for(copy))
            self._run(f"chmod 755 {place}", lambda data: None, deadline)
            if is_file := copy.source.is_file():
                self._run(f"[ ! -d {around} ] || cp -an {around}/. {place}", lambda data: None, deadline, tolerated=1)
            self._upload(place, pack_folder(copy.source.parent if is_file else copy.source, _ROOT, deadline), deadline)
        self._make_mount_points(deadline)
        return mounts + [Mount(self._name_of(at, deadline), path, True, "volume") for path, at in self._places.items()]

    def _make_mount_points(self, deadline: Deadline) -> None:
        """The engine cannot make them itself in a volume that is read-only."""
        policy, outers = self._blueprint.policy, {**self._places, **({"/etc": _ETC} if self._etc else {})}
        inners = [policy.workdir, *self._places, *(volume.target for volume in policy.volumes)]
        for (outer, place), inner in product(outers.items(), inners):
            if inner.startswith(f"{outer}/"):
                script = f"umask 022 && mkdir -p {shlex.quote(place + inner.removeprefix(outer))}"
                try:
                    self._run(script, lambda data: None, deadline)
                except SandboxError as error:
                    raise SandboxError(f"Could not make the folder {inner} in the box.") from error

    def _name_of(self, place: str, deadline: Deadline) -> str:
        state = ask("describe a container", lambda: self._blueprint.api.inspect_container(self._holder.id), deadline)
        return next(str(mount["Name"]) for mount in state["Mounts"] if mount["Destination"] == place)

    def sync(self, deadline: Deadline) -> None:
        """One listing, then only the files that differ from the last one. Cut short, it can be run again."""
        while not self._busy.acquire(timeout=POLL):
            deadline.check()
        try:
            listing = self._list(deadline)
            with Tree(self._folder) as copy:
                wanted = reshape(copy, self._known, listing)
                room = shutil.disk_usage(self._folder).free - GIB
                if (size := sum(listing[path].size for path in wanted)) > max(room, 1024**2):
                    raise SandboxError(f"The box wrote {size:,} bytes, more than this disk has room for.")
                for batch in _batches(wanted):
                    for path in self._fetch(batch, copy, max(room, 4 * 1024**2), deadline):
                        self._known[path] = listing[path]
        except OSError as error:
            raise SandboxError(f"Could not copy the workspace back to {self._folder}: {error}") from error
        finally:
            self._busy.release()

    def size(self, deadline: Deadline) -> int:
        return size_of(self._holder, [self._blueprint.policy.workdir], "0:0", deadline)

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._holder.remove()

    def _upload(self, path: str, blocks: Iterator[bytes], deadline: Deadline) -> None:
        api = self._blueprint.api
        url = endpoint(api, f"/containers/{self._holder.id}/archive")
        ask(
            "copy the workspace in",
            lambda: api.put(url, params={"path": path}, data=blocks, timeout=None).raise_for_status(),
            deadline,
        )

    def _list(self, deadline: Deadline) -> dict[bytes, FileState]:
        text = io.BytesIO()
        self._run(LIST, _bounded(text.write, _LISTING_BYTES), deadline, tolerated=1)
        return parse_listing(text.getvalue())

    def _fetch(self, paths: list[bytes], copy: Tree, room: int, deadline: Deadline) -> list[bytes]:
        names = shlex.join(f"./{path.decode(errors='surrogateescape')}" for path in paths)
        with tempfile.TemporaryFile(dir=self._folder) as spool:
            # Status 1 and 2 are for files that changed or went meanwhile. The next listing settles those.
            self._run(f"TAR_OPTIONS=--no-unquote tar cf - {names}", _bounded(spool.write, room), deadline, tolerated=2)
            spool.seek(0)
            return unpack(copy, spool, paths)

    def _run(self, script: str, write: Callable[[bytes], None], deadline: Deadline, tolerated: int = 0) -> None:
        settings = f"lb_workdir={shlex.quote(self._blueprint.policy.workdir)}\nlb_environment() {{ export LC_ALL=C; }}"
        channel = self._channel or Channel(self._holder.shell("0:0", deadline), settings)
        call = ShellCall(1000, lambda name, data: write(data) if name == "stdout" else None)
        self._channel = None
        try:
            channel.send(f"lb_call {call.token} /dev/null sh -c {shlex.quote(script)}")
            channel.follow(call, call.finished, deadline)
            if not call.finished() or not call.stdout.end:
                deadline.check()
                raise Broken("The container that holds the workspace is gone. Was it removed?")
        except BaseException:
            channel.close()
            raise
        self._channel = channel
        if call.stdout.end.number > tolerated:
            said = call.stderr.output().text(300).strip()
            raise SandboxError(f"Could not read the workspace's volume: {said}. The image needs find, stat and tar.")


def _bounded(write: Callable[[bytes], int], limit: int) -> Callable[[bytes], None]:
    def counted(data: bytes) -> None:
        nonlocal limit
        limit -= write(data)
        if limit < 0:
            raise SandboxError("The workspace has grown too large to copy back from the engine.")

    return counted


def _batches(paths: list[bytes]) -> Iterator[list[bytes]]:
    """Short enough, however they are quoted, to be one argument."""
    batch: list[bytes] = []
    size = 0
    for path in paths:
        if batch and size + len(path) > _ARGUMENT_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(path)
        size += len(path) + 5
    if batch:
        yield batch


def _folder_for(copy: Copy) -> str:
    """A volume cannot be mounted on a file, so a file comes with a copy of the folder around its target."""
    folder = copy.target if copy.source.is_dir() else posixpath.dirname(copy.target)
    if folder in ("/", "/etc", "/home", "/sbin", "/tmp", "/usr", "/usr/sbin", HOME):
        raise InputError(
            f"This engine takes files only in volumes, so --mount cannot put one right in {folder}. Give it a folder "
            "of its own, such as /opt/tools."
        )
    return folder
