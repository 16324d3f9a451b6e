"""Real projects from the package index, fetched when a test needs them, each with one line to break."""

import html
import io
import os
import re
import subprocess
import sys
import tarfile
import urllib.request
from dataclasses import dataclass
from urllib.parse import urljoin

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from tests.support.cli import call
from tests.support.needs import missing


@dataclass(frozen=True)
class RealProject:
    name: str
    version: str
    path: str
    right: str
    wrong: str
    check: str = "pytest -q"

    def unpack(self, into):
        """Returns the project's folder, with its line broken."""
        folder = unpacked(self.name, self.version, into)
        text = (folder / self.path).read_bytes()
        assert text.count(self.right.encode()) == 1
        (folder / self.path).write_bytes(text.replace(self.right.encode(), self.wrong.encode()))
        return folder

    @property
    def repair(self):
        return call("edit_file", path=self.path, old=self.wrong, new=self.right)


SETUP_PY = RealProject("inflection", "0.5.1", "inflection/__init__.py", "word.replace('_', '-')", "word.upper()[:]")
FLAT = RealProject("colorama", "0.4.6", "colorama/ansi.py", "CSI = '\\033['", "CSI = '\\033('")
SRC_LAYOUT = RealProject(
    "itsdangerous", "2.2.0", "src/itsdangerous/timed.py", "if age > max_age:", "if age > max_age + 60:"
)
TEST_EXTRAS = RealProject(
    "humanize",
    "4.12.3",
    "src/humanize/filesize.py",
    "1024 if (gnu",
    "1042 if (gnu",
    "pytest -q --cov=humanize tests/test_filesize.py tests/test_time.py -k 'naturalsize or naturalday'",
)
C_EXTENSION = RealProject("markupsafe", "3.0.2", "src/markupsafe/_speedups.c", "*outp++ = '9';", "*outp++ = '8';")


def unpacked(name, version, into):
    with tarfile.open(fileobj=io.BytesIO(_source_distribution(name, version))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(into)
    [folder] = into.iterdir()
    return folder


def _source_distribution(name, version):
    path = folders.cache() / "projects" / f"{name}-{version}.tar.gz"
    with folders.locked(path.with_suffix(".lock"), Deadline(300)):
        if not path.exists():
            page = f"{_index().rstrip('/')}/{name}/"
            try:
                spelled = re.escape(path.name).replace(r"\-", "[-_]")
                link = re.search(rf'href="([^"]*{spelled})', _get(page).decode(), re.IGNORECASE)
                folders.write_whole(path, _get(urljoin(page, html.unescape(link[1]))))
            except OSError as error:
                missing(f"the package index ({error})")
    return path.read_bytes()


def _index():
    """The index that pip would use here."""
    command = [sys.executable, "-m", "pip", "download", "--help"]
    said = subprocess.run(command, capture_output=True, text=True, check=True, env={**os.environ, "COLUMNS": "999"})
    return re.search(r"--index-url.*?\(default:?\s+(\S+)\)", said.stdout, re.DOTALL)[1]


def _get(url):
    with urllib.request.urlopen(url, timeout=120) as response:
        return response.read()
