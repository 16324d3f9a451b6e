import io
import secrets
import tarfile

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.images.extract import extract_project, unpack
from loopbox.images.resolve import resolve_image
from tests.support.cli import write_plan
from tests.support.repos import fingerprint, make_repo, write_files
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
        unpack(archive, into, Deadline(), max_files, max_bytes)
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
        ("./.git", tarfile.REGTYPE, "gitdir: /x"),
        ("./door/.GIT/config", tarfile.REGTYPE, "x"),
    )
    assert fingerprint(outside) == before
    assert found == {"door": (0o40755, None), "door/canary": (0o100755, b"dead"), "twin": (0o100755, b"dead")}


@pytest.mark.parametrize(
    ("limit", "flag"), [({"max_files": 1}, "--max-files"), ({"max_bytes": 7}, "--max-source-size")]
)
def test_limits(tmp_path, limit, flag):
    with pytest.raises(InputError, match=flag):
        unpacked(tmp_path / "into", ("a", tarfile.REGTYPE, "four"), ("b", tarfile.LNKTYPE, "a"), **limit)


@pytest.mark.parametrize("path", ["/", "app", "/no/such", "/etc/passwd"])
def test_a_wrong_path(docker_engine, shipped, tmp_path, path):
    with pytest.raises(InputError, match="--repo-in-image"):
        extract_project(docker_engine, shipped("python"), path, tmp_path / "into", Deadline())


def test_a_dockerfiles_project_is_mounted_back_where_it_was(docker_engine, shipped, tmp_path):
    files = {
        "Dockerfile": f"FROM {shipped('python')}\nCOPY app /srv/app\n",
        "app/state.txt": "broken\n",
        "app/.gitignore": "built\n",
        "app/built": secrets.token_hex(4),
        "app/.git/history": "the fix",
    }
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
