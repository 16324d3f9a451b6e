import io
import secrets
import shutil
import tarfile
from pathlib import Path

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.images.extract import extract_project, record_extracted
from loopbox.images.resolve import resolve_image
from loopbox.images.unpack import unpack
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from tests.support.cli import write_plan
from tests.support.repos import fingerprint, git, make_repo, write_files
from tests.support.runs import CHECK, DONE, FIX, receipt_of, results, sh


def unpacked(into, *members, max_files=100, max_bytes=100):
    """Each member is a name, a type, and the content or a link's target."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, kind, text in members:
            member = tarfile.TarInfo(name)
            member.type, member.mode = kind, 0o4755
            member.size, member.linkname = (len(text), "") if kind == tarfile.REGTYPE else (0, text)
            archive.addfile(member, io.BytesIO(text.encode()))
    into.mkdir()
    with tarfile.open(fileobj=io.BytesIO(data.getvalue()), mode="r|") as archive:
        unpack(
            archive, into, lambda name, member: True, Source("", max_files=max_files, max_bytes=max_bytes), Deadline()
        )
    return fingerprint(into)


def test_nothing_outside_is_read_or_written(tmp_path):
    outside = write_files(tmp_path / "outside", {"canary": "alive"})
    before = fingerprint(outside)
    found = unpacked(
        tmp_path / "into",
        ("../outside/canary", tarfile.REGTYPE, "dead"),
        (f"{outside}/canary", tarfile.REGTYPE, "dead"),
        ("./door", tarfile.SYMTYPE, str(outside)),
        ("./stolen", tarfile.LNKTYPE, "./door/canary"),
        ("./taken", tarfile.LNKTYPE, "../outside/canary"),
        ("./door/canary", tarfile.REGTYPE, "dead"),
        ("./twin", tarfile.LNKTYPE, "./door/canary"),
        ("./pipe", tarfile.FIFOTYPE, ""),
    )
    assert fingerprint(outside) == before
    assert found == {"door": (0o40755, None), "door/canary": (0o100755, b"dead"), "twin": (0o100755, b"dead")}


@pytest.mark.parametrize(
    ("limit", "flag"), [({"max_files": 1}, "--max-files"), ({"max_bytes": 7}, "--max-source-size")]
)
def test_limits(tmp_path, limit, flag):
    with pytest.raises(InputError, match=flag):
        unpacked(tmp_path / "into", ("a", tarfile.REGTYPE, "four"), ("b", tarfile.LNKTYPE, "a"), **limit)


@pytest.fixture(scope="module")
def projects(docker_engine, tmp_path_factory):
    """An image of nothing but projects."""
    root = tmp_path_factory.mktemp("image")
    app = make_repo(root / "app", {"code": "main", "only-main/a": "", "pkg/made.gen": "tracked", "pkg/b": ""})
    library = make_repo(root / "library", {"lib.gen": "tracked"})
    write_files(app, {".gitignore": "*.gen\n"})
    git(app, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "lib")
    git(app, "add", "-A")
    git(app, "commit", "-qm", "Ignore")
    git(app, "switch", "-qc", "bug-1")
    git(app, "rm", "-qr", "only-main")
    git(write_files(app, {"code": "bug", "pkg/b": "bug"}), "commit", "-qam", "Break")
    git(app, "switch", "-q", "main")
    git(app, "update-ref", "refs/remotes/origin/bug-2", "bug-1")
    git(app, "update-index", "--split-index")
    git(root, "clone", "-q", "--no-local", "app", "sparse")
    git(root / "sparse", "sparse-checkout", "set", "--sparse-index", "pkg")
    git(root, "clone", "-q", "--shared", "library", "borrower")
    write_files(root, {"app/built.gen": "built", "plain/code": "", "plain/pkg/.GIT/config": "", "plain/test.key": ""})
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format1/batch", root / "plain/out")
    write_files(make_repo(root / "damaged", {"a": ""}), {".git/index": "damaged" * 10})
    data, name = io.BytesIO(), f"loopbox-test-{secrets.token_hex(4)}"
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add(root, "srv")
    docker_engine.api.import_image_from_data(data.getvalue(), name, "latest")
    yield name
    docker_engine.api.remove_image(name)


@pytest.fixture
def extracted(docker_engine, projects, tmp_path):
    """Gives the source's files, and all the files of the copy."""

    def extracted(path, ref=None):
        source, into = Source(path, ref), tmp_path / "into"
        extract_project(docker_engine, projects, source, into, Deadline())
        record_extracted(into, source, tmp_path / "baseline", Deadline())
        baseline = Baseline(tmp_path / "baseline")
        assert not [path for path in (into / ".git/objects").rglob("*") if path.is_file()]
        copied = {name for name, (_, data) in fingerprint(into).items() if data is not None}
        tracked = {name: baseline.read(name) for name in baseline.paths() if not name.startswith(".git")}
        return tracked, {name for name in copied if not name.startswith(".git")}

    return extracted


SHARED = {"pkg/made.gen": b"tracked", "lib/lib.gen": b"tracked"}
MAIN = {"code": b"main", "only-main/a": b"", "pkg/b": b"", **SHARED}
BUG = {"code": b"bug", "pkg/b": b"bug", **SHARED}


@pytest.mark.parametrize(
    ("ref", "expected"), [(None, MAIN), ("absent?", MAIN), ("bug-1~1", MAIN), ("bug-2", BUG), ("bug-2?", BUG)]
)
def test_what_the_index_or_the_ref_holds_is_source_and_what_was_built_stays(extracted, ref, expected):
    assert extracted("/srv/app", ref) == (expected, {*expected, "built.gen"})


@pytest.mark.parametrize(
    ("path", "ref", "expected"),
    [
        ("/srv/app/pkg", "bug-1", {"made.gen": b"tracked", "b": b"bug"}),
        ("/srv/sparse", None, {"code": b"main", "pkg/made.gen": b"tracked", "pkg/b": b""}),
        ("/srv/plain", "bug-1?", {"code": b"", "test.key": b""}),
    ],
)
def test_other_shapes_of_project(extracted, path, ref, expected):
    assert extracted(path, ref) == (expected, set(expected))


@pytest.mark.parametrize(
    ("path", "ref"),
    [
        *((path, None) for path in ("/", "app", "/no/such", "/srv/app/code", "/srv/damaged")),
        ("/srv/app", "absent"),
        ("/srv/plain", "main"),
        ("/srv/borrower", "main"),  # Its objects lie at a path that the host has too.
    ],
)
def test_what_is_not_in_the_image_is_refused(extracted, path, ref):
    with pytest.raises(InputError):
        extracted(path, ref)


def test_a_dockerfiles_project_is_mounted_back_where_it_was(docker_engine, small_image, tmp_path):
    files = {
        "Dockerfile": f"FROM {small_image}\nCOPY app /srv/app\n",
        "app/.gitignore": "built\nstate.txt\n",
        "app/built": secrets.token_hex(4),
        "app/.git/history": "the fix",
    }
    make_repo(tmp_path / "context/app", {"state.txt": "broken\n"})
    dockerfile = write_files(tmp_path / "context", files) / "Dockerfile"
    plan = write_plan(tmp_path / "plan.json", sh("pwd; cat built .git/history"), FIX, DONE)
    home = make_repo(tmp_path / "dotfiles", {".gitignore": "*.txt\n"})
    flags = ("--image", dockerfile, "--repo-in-image", "/srv/app", "--check", f"{CHECK} && test -f built")
    receipt = receipt_of("run", "Fix.", *flags, "--plan", plan, status=0, env={"LOOPBOX_HOME": str(home / "loopbox")})
    try:
        assert (receipt["verdict"], receipt["files_changed"]) == ("passed", ["state.txt"])
        assert f"/srv/app\n{files['app/built']}" in results(receipt["dir"])[0]
        assert "the fix" not in results(receipt["dir"])[0]
        assert resolve_image(docker_engine, str(dockerfile.parent), Deadline(), print) == receipt["image"]
    finally:
        docker_engine.api.remove_image(receipt["image"])
