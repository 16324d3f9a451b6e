import io
import secrets
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import PurePath

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.sandbox.debian import fetch_program
from tests.support.needs import missing


@contextmanager
def busybox_images(docker_engine):
    """Makes images of BusyBox alone, without even /etc or /tmp, plus `files` and Dockerfile `changes`."""
    try:
        program = fetch_program("busybox-static", "busybox", Deadline(300))
    except SandboxError as error:
        missing(f"a static BusyBox ({error})")
    applets = subprocess.run([program, "--list"], capture_output=True, text=True, check=True).stdout.split()
    made = []

    def make(*changes, files=None, without=()):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w") as archive:
            for name in sorted({"bin", *(str(up) for path in files or () for up in PurePath(path).parents[:-1])}):
                member = tarfile.TarInfo(name)
                member.type, member.mode = tarfile.DIRTYPE, 0o755
                archive.addfile(member)
            for name, content in {"bin/busybox": program.read_bytes(), **(files or {})}.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
            for name in set(applets) - {"busybox", *without}:
                member = tarfile.TarInfo(f"bin/{name}")
                member.type, member.linkname = tarfile.SYMTYPE, "busybox"
                archive.addfile(member)
        name = f"loopbox-test-{secrets.token_hex(4)}"
        docker_engine.api.import_image_from_data(data.getvalue(), name, "latest", changes=["ENV PATH=/bin", *changes])
        made.append(f"{name}:latest")
        return made[-1]

    yield make
    for name in made:
        docker_engine.api.remove_image(name, force=True)
