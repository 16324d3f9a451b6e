"""Tiny wheels, and a package index on loopback that serves them."""

import hashlib
import io
import tarfile
import zipfile
from collections import defaultdict
from contextlib import contextmanager

from tests.support.web import serve


def wheel(name, version, requires=(), files=None):
    """Its file's name and bytes. Its one module knows its `VERSION`."""
    info, data = f"{name}-{version}.dist-info", io.BytesIO()
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        *(f"Requires-Dist: {r}" for r in requires),
    ]
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        **(files or {}),
        f"{info}/METADATA": "\n".join(lines) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(data, "w") as archive:
        for path, text in {**files, f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100755 << 16
            archive.writestr(member, text)
    return f"{name}-{version}-py3-none-any.whl", data.getvalue()


def sdist(name, version, code=""):
    """`code` runs when it is built."""
    data, setup = io.BytesIO(), f"{code}\nimport setuptools\nsetuptools.setup(name={name!r}, version={version!r})\n"
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for path, text in {"setup.py": setup, f"{name}.py": f"VERSION = {version!r}\n"}.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", data.getvalue()


def digest(file):
    return f"sha256:{hashlib.sha256(file[1]).hexdigest()}"


@contextmanager
def index(*files):
    """The server, with the index's `.url`."""
    links, pages = defaultdict(str), {f"/files/{name}": data for name, data in files}
    for file in files:
        name = file[0].partition("-")[0].replace("_", "-")
        links[f"/simple/{name}/"] += f'<a href="/files/{file[0]}#{digest(file).replace(":", "=")}">{file[0]}</a>'
    with serve(pages | {path: text.encode() for path, text in links.items()}) as server:
        server.url = f"http://{server.place}/simple"
        yield server
