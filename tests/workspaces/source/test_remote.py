import base64
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source, diff_from, is_url, source_state
from loopbox.workspaces.source.remote import submodule_url
from tests.support.repos import fingerprint, git, make_repo
from tests.workspaces.trees import plant


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPBOX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "served/repo", {"a": "one\n"})
    git(repo, "tag", "-am", "First", "v1")
    git(plant(repo, {"a": b"two\n"}), "commit", "-qam", "Two")
    return repo


@pytest.fixture
def server(repo, monkeypatch):
    """Git over HTTP, for the user `me` with the password `s3cret/!`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:s3cret/!").decode():
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            env = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(repo.parent), "GIT_HTTP_EXPORT_ALL": "1"}
            env |= {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command}
            env |= {"CONTENT_TYPE": self.headers["Content-Type"] or ""}
            answer = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True, check=True)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer.stdout)

        do_POST = do_GET

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("location", ["https://me:se/cret@example.invalid/a", "git@example.invalid:a/b.git"])
def test_a_url_is_known_for_one_and_shown_without_its_login(location):
    assert is_url(location)
    assert "cret" not in repr(Source(location))


@pytest.mark.parametrize("location", [".", "/a/b:c", "a/b@c:d", "name", "C:project", "ext::sh -c true"])
def test_paths_are_not_urls(location):
    assert not is_url(location)


def test_an_empty_repository_is_called_so(tmp_path, record):
    git(tmp_path, "init", "-q", "--bare", "bare")
    with pytest.raises(InputError, match="is empty"):
        record((tmp_path / "bare").as_uri())


def test_every_kind_of_ref(repo, record):
    first = git(repo, "rev-parse", "v1^{commit}").strip()
    assert record(repo.as_uri()).read("a") == b"two\n"
    for ref in ("v1", first, first[:8], "main~1", "HEAD^"):
        assert record(repo.as_uri(), ref=ref).read("a") == b"one\n"
    with pytest.raises(InputError, match="no branch, tag or commit 'none'"):
        record(repo.as_uri(), ref="none")
    repo.rename(repo.with_name("gone"))
    assert record(repo.as_uri(), ref=first).read("a") == b"one\n"
    with pytest.raises(InputError, match="Cannot fetch"):
        record(repo.as_uri())


def test_one_clone_is_shared_and_kept_current(repo, tmp_path, cache, record):
    source = Source(repo.as_uri())
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda n: Baseline.record(source, tmp_path / f"run-{n}", Deadline())[0], range(3))
        assert [baseline.read("a") for baseline in runs] == [b"two\n"] * 3
    assert sum(path.is_dir() for path in (cache / "clones").iterdir()) == 1
    before = source_state(source, Deadline())
    assert source_state(source, Deadline()) == before
    git(plant(repo, {"a": b"three\n"}), "commit", "-qam", "Three")
    (next(cache.glob("clones/*/tips")) / "shallow.lock").touch()
    assert source_state(source, Deadline()) != before
    assert record(source.location).read("a") == b"three\n"


def test_a_branch_of_a_url(repo, record):
    data = diff_from(Source(repo.as_uri(), "v1"), "main", Deadline()).data
    baseline = record(repo.as_uri(), ref="v1")
    assert baseline.read("a", baseline.adopt(data)) == b"two\n"


def test_submodules_are_fetched(repo, record):
    make_repo(repo.parent / "library", {"lib": "lib"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library", "vendor")
    git(repo, "commit", "-qm", "Add a submodule")
    assert record(repo.as_uri()).read("vendor/lib") == b"lib"


def test_a_remote_repository_cannot_name_a_local_submodule():
    assert submodule_url("git@example.invalid:a/b.git", "../../c/d") == "git@example.invalid:c/d"
    assert submodule_url("https://example.invalid/a/b/", "../c") == "https://example.invalid/a/c"
    for given in ("/home/me/private", "file:///home/me/private", "FILE:///a", "ext::true"):
        with pytest.raises(InputError, match="on this machine's disk"):
            submodule_url("https://example.invalid/a", given)


def test_a_login_is_used_and_never_stored(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(plant(tmp_path / "home", {".gitconfig": b"[credential]\nhelper = store\n"})))
    source = Source(f"http://me:s3cret%2F!@{server}/repo")
    baseline, origin = Baseline.record(source, tmp_path / "store", Deadline())
    assert baseline.read("a") == b"two\n"
    assert (origin.location, origin.root) == (f"http://{server}/repo", None)
    assert "s3cret" not in str(fingerprint(tmp_path))


def test_the_users_credential_helper_is_used(server, tmp_path, monkeypatch, record):
    saved = f"http://me:s3cret%2F!@{server}\n".encode()
    home = plant(tmp_path / "home", {".gitconfig": b"[credential]\nhelper = store\n", ".git-credentials": saved})
    monkeypatch.setenv("HOME", str(home))
    assert record(f"http://{server}/repo").read("a") == b"two\n"


@pytest.mark.parametrize("login", ["", "me:wr0ng@"])
def test_a_refused_login_does_not_prompt(server, tmp_path, monkeypatch, record, trap, login):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_ASKPASS", str(trap))
    monkeypatch.setenv("SSH_ASKPASS", str(trap))
    with pytest.raises(InputError, match="never asks for a password") as refusal:
        record(f"http://{login}{server}/repo")
    assert "wr0ng" not in str(refusal.value)


@pytest.mark.parametrize("ref", ["HEAD", "main~0", "full", "short"])
def test_a_sha256_repository(tmp_path, record, ref):
    git(tmp_path, "init", "-q", "-b", "main", "--object-format=sha256", "new")
    repo = make_repo(tmp_path / "new", {"a": "one\n"})
    commit = git(repo, "rev-parse", "HEAD").strip()
    assert record(repo.as_uri(), ref={"full": commit, "short": commit[:40]}.get(ref, ref)).id == record(repo).id


def test_a_submodule_marked_update_none_stays_empty(repo, fresh):
    plant(repo, {".gitmodules": b'[submodule "a.b"]\n\tpath = vendor\n\turl = ../nowhere\n\tupdate = none\n'})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor", ".gitmodules")
    git(repo, "commit", "-qm", "Add a submodule")
    baseline, origin = Baseline.record(Source(repo.as_uri()), fresh(), Deadline())
    assert (baseline.paths(), origin.empty_submodules) == ((".gitmodules", "a"), ("vendor",))
