"""The package as users get it: from a wheel and from a git URL, away from the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.repos import git, make_repo

ROOT = Path(__file__).parent.parent
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
SOURCE = ("agent", "images", "loopbox", "sandbox", "workspaces")


@pytest.mark.parametrize(
    ("way", "fixture"),
    [
        ("wheel", "engine"),
        pytest.param("git", "engine", marks=pytest.mark.slow),
        pytest.param("wheel", "bubblewrap_engine", marks=pytest.mark.slow),
    ],
)
def test_the_demo_works_when_installed(image, tmp_path, request, way, fixture):
    box_engine = request.getfixturevalue(fixture).name
    source = tmp_path / "source"
    for name in SOURCE:
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    make_repo(source, {name: (ROOT / name).read_bytes() for name in ("pyproject.toml", "README.md", "LICENSE")})
    wanted = f"git+{source.as_uri()}"
    if way == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        wanted = next(tmp_path.glob("*.whl"))
    # The dependencies are borrowed by a path, which does not bring the checkout's editable install along.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    subprocess.run(
        [*PIP, "--python", tmp_path / "env/bin/python", "install", "--no-deps", "--no-compile", wanted], check=True
    )
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    files = [name for name in git(source, "ls-files", *SOURCE).splitlines() if (source / name).is_file()]
    assert [name for name in files if not (packages / "loopbox" / name.removeprefix("loopbox/")).is_file()] == []
    assert not any((packages / name).exists() for name in SOURCE if name != "loopbox")
    shutil.rmtree(source)
    # In bubblewrap the box has this environment's Python, and none of the borrowed packages.
    demo = [tmp_path / "env/bin/loopbox", "demo", "median", "--engine", box_engine]
    done = subprocess.run(demo, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[0]) == (0, "passed"), done.stderr


def test_no_pattern_repeats_a_group_possessively():
    """Debian 12's Python 3.11.2 matches `(?:a|b)*+` wrongly. Write the atomic `(?>(?:a|b)*)`."""
    files = [path for name in SOURCE for path in (ROOT / name).rglob("*.py")]
    assert [path for path in files if re.search(r"(?<!\\)\)[*+?]\+", path.read_text())] == []
