"""A real box behind the proxy. Every server is one that the test starts on loopback."""

import hashlib
import random
import shlex
import ssl
import subprocess
import sys

import pytest

from loopbox.base.errors import SandboxError
from loopbox.sandbox.policy import Decision, Egress
from tests.support.boxes import made_by, new_run_id, out, run
from tests.support.cli import wait_until
from tests.support.web import serve

FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


def python(code, *args):
    return shlex.join(["python", "-c", code, *map(str, args)])


def test_a_box_reaches_what_is_allowed_and_nothing_else(on_docker, folder):
    decisions, run_id = [], new_run_id()
    with serve({"/": b"allowed"}) as allowed, serve({"/": b"other"}) as other:
        egress = Egress((allowed.place,), record=decisions.append)
        with on_docker.open(folder, network=egress, run_id=run_id) as box:
            assert out(box, python(FETCH, f"http://{allowed.place}/")) == "allowed\n"
            assert out(box, "no_proxy= " + python(FETCH, f"http://{allowed.place}/")) == "allowed\n"
            assert "Connection refused" in run(box, python(FETCH, f"http://{other.place}/")).stderr.text(9000)
            refused = run(box, "no_proxy= " + python(FETCH, f"http://{other.place}/")).stderr.text(9000)
            assert f"403: loopbox: {other.place} is refused" in refused
            assert out(box, "awk -F: 'NR > 2 {print $1}' /proc/net/dev").split().count("eth0") == 0
            run(box, "kill -9 -1")
            assert out(box, python(FETCH, f"http://{allowed.place}/")) == "allowed\n"
    passed = Decision("127.0.0.1", allowed.port, True, f"allowed by {allowed.place}")
    assert decisions == [passed, passed, Decision("127.0.0.1", other.port, False, "not on the list"), passed]
    assert other.requests == []
    assert made_by(on_docker.engine.api, run_id) == []


MANY = """
import hashlib, socket, sys, urllib.request
from concurrent.futures import ThreadPoolExecutor
base = sys.argv[1]
stalled = socket.create_connection(("127.0.0.1", int(urllib.request.getproxies()["http"].rpartition(":")[2])))
stalled.sendall(f"GET {base}/large HTTP/1.0\\r\\n\\r\\n".encode())
def echo(number):
    data = str(number).encode() * 20_000
    return urllib.request.urlopen(base, data).read() == data
print(sum(ThreadPoolExecutor(40).map(echo, range(200))))
print(hashlib.sha256(stalled.makefile("rb").read().partition(b"\\r\\n\\r\\n")[2]).hexdigest())
"""


def test_streams_stay_apart_and_a_stalled_one_holds_up_no_other(on_docker, folder):
    large = random.Random(1).randbytes(24 * 1024**2)
    with serve({"/large": large}) as web, on_docker.open(folder, network=Egress(("127.0.0.1",))) as box:
        said = out(box, python(MANY, f"http://{web.place}"), timeout=300)
    assert said.split() == ["200", hashlib.sha256(large).hexdigest()]


def test_tls_passes_through_and_the_hosts_authority_is_trusted(on_docker, folder, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with serve({"/": b"secure"}, tls) as web, on_docker.open(folder, network=Egress(("localhost",))) as box:
        assert out(box, python(FETCH, f"https://localhost:{web.port}/")) == "secure\n"


def test_an_image_without_python_borrows_a_relay(on_busybox, on_docker, folder):
    with serve({"/": b"reached"}) as web:
        with on_busybox.open(folder, network=Egress((web.place,), relay_image=on_docker.image)) as box:
            assert out(box, f"wget -qO- http://{web.place}/") == "reached"
        with pytest.raises(SandboxError, match="sidecar"), on_busybox.open(folder, network=Egress((web.place,))):
            pass


HOLD = """
import sys, pathlib
from loopbox.base.deadline import Deadline
from loopbox.sandbox.engines import connect
from loopbox.sandbox.policy import Egress, Policy
with connect("docker").open(pathlib.Path(sys.argv[1]), Policy(*sys.argv[2:], network=Egress()), Deadline()):
    print("up", flush=True)
    input()
"""


def test_the_sidecar_dies_with_the_host_process(on_docker, folder):
    api, run_id = on_docker.engine.api, new_run_id()
    command = [sys.executable, "-c", HOLD, folder, on_docker.image, run_id]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        assert len(api.containers(filters={"label": f"loopbox.run={run_id}"})) >= 2
        process.kill()
    wait_until(lambda: not made_by(api, run_id))
