"""Finding the engine. Each address here is a relay to the tests' engine, or a socket that nothing listens on."""

import hashlib
import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from loopbox.base.errors import SandboxError
from loopbox.sandbox.docker import host as docker_host
from loopbox.sandbox.engines import connect
from tests.support.boxes import Place, execute, run
from tests.support.needs import missing

RELAY = """
import select, socket, ssl, sys
def relay(client, path):
    with client, socket.socket(socket.AF_UNIX) as engine:
        engine.connect(path)
        while True:
            for ready in select.select([client, engine], [], [])[0]:
                data = ready.recv(1 << 20)
                if not data:
                    return
                (engine if ready is client else client).sendall(data)
"""


@pytest.fixture
def settings(tmp_path, monkeypatch):
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.setattr(docker_host, "_usual_sockets", list)
    (tmp_path / "docker").mkdir()
    return tmp_path / "docker"


@pytest.fixture
def engine_socket(docker_engine):
    path = getattr(getattr(docker_engine.api, "_custom_adapter", None), "socket_path", "")
    return path if Path(path).is_socket() else missing("an engine on a Unix socket")


def add_context(settings, name, host):
    digest = hashlib.sha256(name.encode()).hexdigest()
    (settings / "contexts/meta" / digest).mkdir(parents=True)
    meta = {"Name": name, "Metadata": {}, "Endpoints": {"docker": {"Host": host, "SkipTLSVerify": False}}}
    (settings / "contexts/meta" / digest / "meta.json").write_text(json.dumps(meta))
    return settings / "contexts/tls" / digest / "docker"


def assert_boxes_work(image, folder):
    data = bytes(range(256)) * 8000
    with closing(connect("docker")) as engine, Place(engine, image).open(folder) as box:
        assert run(box, "cat", stdin=data, keep=len(data)).stdout.head == data
        assert execute(box, "sh", "-c", "exit 3").exit_code == 3


def test_the_order_is_host_then_context_variable_then_current_context(engine_socket, settings, monkeypatch):
    add_context(settings, "live", f"unix://{engine_socket}")
    add_context(settings, "dead", "unix:///absent/context.sock")
    (settings / "config.json").write_text('{"currentContext": "live"}')
    connect("docker").close()
    monkeypatch.setattr(docker_host, "_usual_sockets", lambda: [engine_socket])
    monkeypatch.setenv("DOCKER_CONTEXT", "dead")
    with pytest.raises(SandboxError, match=r"context\.sock.*Start it, or change the Docker context 'dead'"):
        connect("docker")
    monkeypatch.setenv("DOCKER_CONTEXT", "live")
    monkeypatch.setenv("DOCKER_HOST", "unix:///absent/host.sock")
    with pytest.raises(SandboxError, match=r"host\.sock.*No such file.*change DOCKER_HOST"):
        connect("docker")


def test_a_stale_usual_socket_is_passed_over(engine_socket, settings, monkeypatch):
    (settings / "stale").touch()
    monkeypatch.setattr(docker_host, "_usual_sockets", lambda: [str(settings / "stale"), engine_socket])
    connect("docker").close()


@pytest.mark.parametrize(
    ("variables", "config", "words"),
    [
        ({}, "{}", "No Docker engine.*--engine bubblewrap"),
        ({}, "{broken", "settings cannot be used"),
        ({"DOCKER_CONTEXT": "absent"}, "{}", "no context named 'absent'"),
        ({"DOCKER_HOST": "gopher://what"}, "{}", "change DOCKER_HOST"),
    ],
)
def test_no_engine_is_one_clear_error(settings, monkeypatch, variables, config, words):
    (settings / "config.json").write_text(config)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SandboxError, match=words):
        connect("docker")


def test_a_context_over_tls(engine_socket, on_busybox, settings, monkeypatch, folder):
    if not shutil.which("openssl"):
        missing("openssl")
    scope = {}
    exec(RELAY, scope)
    with socket.create_server(("127.0.0.1", 0)) as server:
        keys = add_context(settings, "far", f"tcp://127.0.0.1:{server.getsockname()[1]}")
        keys.mkdir(parents=True)
        make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(["openssl", *make.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=keys, check=True)
        shutil.copy(keys / "cert.pem", keys / "ca.pem")
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "ca.pem")
        tls.load_cert_chain(keys / "cert.pem", keys / "key.pem")
        tls.verify_mode = ssl.CERT_REQUIRED

        def serve():
            with suppress(OSError):
                client = server.accept()[0]
                threading.Thread(target=serve, daemon=True).start()
                scope["relay"](tls.wrap_socket(client, server_side=True), engine_socket)

        threading.Thread(target=serve, daemon=True).start()
        monkeypatch.setenv("DOCKER_CONTEXT", "far")
        assert_boxes_work(on_busybox.image, folder)


def test_ssh_goes_through_the_users_own_client(engine_socket, on_busybox, settings, monkeypatch, folder):
    ssh = settings / "ssh"
    expected = ["-l", "me", "-p", "2222", "--", "far.invalid", "docker", "system", "dial-stdio"]
    ssh.write_text(
        f"#!{sys.executable}\n{RELAY}\nassert sys.argv[-9:] == {expected}\n"
        f"relay(socket.socket(fileno=0), {engine_socket!r})"
    )
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", str(settings))
    monkeypatch.setenv("DOCKER_HOST", "ssh://me@far.invalid:2222")
    assert_boxes_work(on_busybox.image, folder)
