"""`make bench-languages`: `--auto` on real crates, and on Go and Node projects from Debian's sources.

As in `auto.py`, each gets one `verify` of a syntax error. The host needs cargo and apt, only to fetch the sources.
"""

import argparse
import json
import os
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from loopbox.sandbox.engines import connect
from tests.support.languages import SCRIPTS, policy_with

from .auto import Outcome, committed, verified
from .tables import header, row

CRATES = "itoa semver smallvec bitflags anyhow strsim heck hex textwrap indexmap"
GO = """golang-github-google-uuid golang-github-google-go-cmp golang-github-pkg-errors golang-github-gorilla-mux
    golang-toml"""
NODE = "node-ms node-bytes node-vary node-fresh node-escape-html"


def _crate(name: str, folder: Path) -> Outcome:
    env = {**os.environ, "CARGO_HOME": str(folder / "cargo")}
    subprocess.run(["cargo", "info", "--quiet", name], cwd=folder, env=env, check=True, capture_output=True)
    return verified(
        name, _unpacked(next(folder.glob(f"cargo/registry/cache/*/{name}-*.crate"))), "src/lib.rs", "--auto"
    )


def _module(name: str, folder: Path) -> Outcome:
    repo = _from_debian(name, folder)
    code = [path for path in repo.rglob("*.go") if "_test" not in path.name]
    main = min(code, key=lambda path: (len(path.parts), -path.stat().st_size))
    return verified(name, repo, str(main.relative_to(repo)), "--auto")


def _package(name: str, folder: Path) -> Outcome:
    """Without npm's registry, only the check is `auto`'s. The runner is Debian's."""
    repo = _from_debian(name, folder)
    main = json.loads((repo / "package.json").read_text()).get("main", "index").removeprefix("./").removesuffix(".js")
    with closing(connect("docker")) as engine:
        image = policy_with(engine, debian=SCRIPTS).image
    flags = ("--check", "auto", "--image", image, "--env", "NODE_PATH=/usr/share/nodejs")
    return verified(name, repo, f"{main}.js", *flags)


def _from_debian(name: str, folder: Path) -> Path:
    """Its makers' own archive, without Debian's patches."""
    subprocess.run(
        [*_apt(folder.parent), "source", "--download-only", name], cwd=folder, check=True, capture_output=True
    )
    return _unpacked(next(folder.glob("*.orig.tar.?z")))


def _apt(scratch: Path) -> list[str]:
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "cache"}
    return ["apt-get", "-qq", *(f"-oDir::{name}={scratch / place}" for name, place in places.items())]


def _list_sources(scratch: Path) -> None:
    """From the host's own Debian mirror."""
    asked = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Origin: Debian", "Component: main"]
    mirror = min(subprocess.check_output(asked, text=True).splitlines(), key=len)
    (scratch / "sources.list").write_text(f"deb-src {mirror} main\n")
    for folder in ("lists/partial", "cache", "none"):
        (scratch / folder).mkdir(parents=True, exist_ok=True)
    subprocess.run([*_apt(scratch), "update"], check=True)


def _unpacked(archive: Path) -> Path:
    with tarfile.open(archive) as packed:
        packed.extractall(archive.with_suffix(".tree"), filter="data")
    [repo] = archive.with_suffix(".tree").iterdir()
    return committed(repo, archive.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the projects' names")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()
    kinds: dict[str, tuple[str, Callable[[str, Path], Outcome]]] = {
        "Rust": (CRATES, _crate),
        "Go": (GO, _module),
        "Node": (NODE, _package),
    }
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(2) as pool:
        scratch = Path(name)
        os.environ["LOOPBOX_HOME"] = str(options.keep or scratch / "home")
        _list_sources(scratch)
        for language, (names, measure) in kinds.items():
            chosen = [one for one in names.split() if re.search(options.only, one)]
            header(language, "Counts", "Passed", "Failed", "Not built", "Set-up", "Note")
            counted = 0
            for one in pool.map(measure, chosen, [Path(tempfile.mkdtemp(dir=scratch)) for _ in chosen]):
                seconds = f"{one.seconds:.0f} s" if one.seconds else ""
                row(one.name, "yes" if one.counts else "NO", one.passed, one.failed, one.unloaded, seconds, one.note)
                counted += one.counts
            print(f"\n{counted} of {len(chosen)} count.")


if __name__ == "__main__":
    main()
