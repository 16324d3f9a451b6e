"""What goes to a server besides the conversation, by which way, and what is shown of it."""

import logging
import os
import ssl
import subprocess
import sys

import pytest

from loopbox.agent.models.endpoint import Route
from loopbox.base.errors import InputError, ModelError
from tests.support.server import fail

KEYS = {"ANTHROPIC_API_KEY": "canary-anthropic", "OPENAI_API_KEY": "canary-openai"}


@pytest.fixture
def proxy(serve, env, monkeypatch):
    """Named in the proxy variables. It answers by itself, and passes nothing on."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    proxy = serve()
    env(HTTP_PROXY=proxy.url, ALL_PROXY=proxy.url)
    return proxy


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """The file of a self-signed certificate, and a server's context with it."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out ca"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "ca", folder / "key")
    return str(folder / "ca"), tls


@pytest.mark.parametrize("key", ["", "own-key-123"])
def test_a_base_url_gets_nothing_of_a_vendors(talk, env, wire, key):
    custom = "\n".join(f"{name}: canary" for name in ("X-Secret", "Authorization", "User-Agent", "Host", "Accept"))
    env(**KEYS, ANTHROPIC_CUSTOM_HEADERS=custom, OPENAI_CUSTOM_HEADERS=custom, LOOPBOX_API_KEY=key)
    env(OPENAI_ORG_ID="canary", OPENAI_PROJECT_ID="canary", OPENAI_ADMIN_KEY="canary", ANTHROPIC_PROFILE="canary")
    chat = talk([], wire)
    chat.ask()
    assert "canary" not in str(chat.server.visits)
    assert {headers.get("authorization") for *_, headers in chat.server.visits} == {f"Bearer {key}" if key else None}


@pytest.mark.parametrize(("vendor", "wire"), [("ANTHROPIC", "anthropic"), ("OPENAI", "chat")])
def test_a_vendors_variables_work_as_usual(serve, talk, env, vendor, wire):
    server = serve(key=KEYS[f"{vendor}_API_KEY"])
    env(**KEYS, **{f"{vendor}_BASE_URL": server.url, f"{vendor}_CUSTOM_HEADERS": "X-Team: blue"}, ANTHROPIC_MODEL="m")
    talk(server, model=None if wire == "anthropic" else "openai/m", base_url=None).ask()
    (request,) = server.requests
    assert (request.wire, request.body["model"], request.headers["x-team"]) == (wire, "m", "blue")


@pytest.mark.parametrize("prefix", ["openai", "openai-responses"])
def test_openais_account_variables_become_headers(serve, talk, env, prefix):
    server = serve()
    env(**KEYS, OPENAI_BASE_URL=server.url + "/v1", OPENAI_ORG_ID="org", OPENAI_PROJECT_ID="project")
    env(OPENAI_CUSTOM_HEADERS="X-Team: blue\r\n\nX-Site: a:b")
    talk(server, model=f"{prefix}/m", base_url=None, extra_headers={"x-team": "red"}).ask()
    expected = {"openai-organization": "org", "openai-project": "project", "x-team": "red", "x-site": "a:b"}
    assert server.requests[0].headers.items() >= expected.items()


def test_a_vendors_header_that_cannot_be_sent_is_refused(serve, talk, env):
    server = serve()
    env(**KEYS, OPENAI_BASE_URL=server.url, OPENAI_CUSTOM_HEADERS="X-Key: canary\u200b")
    with pytest.raises(InputError) as caught:
        talk(server, model="openai/m", base_url=None)
    assert (caught.value.setting, server.visits) == ("OPENAI_CUSTOM_HEADERS", [])
    assert "canary" not in str(caught.value)


def test_ollama_is_found_through_its_variable(serve, talk, env):
    server = serve(pose="ollama", window=4096)
    env(OLLAMA_HOST=server.url.removeprefix("http://"))
    assert talk(server, model="ollama/scripted", base_url=None).ask().text == "Finished."


def test_loopback_is_never_proxied(talk, proxy, wire):
    assert talk([], wire).ask().text == "Finished."
    assert not proxy.visits


def test_another_machine_is_reached_through_the_proxy(serve, talk, proxy, env, monkeypatch, wire):
    monkeypatch.setattr(Route, "loopback", False)
    server = serve()
    talk(server, wire).ask()
    assert (len(proxy.requests), server.visits) == (1, [])
    env(NO_PROXY="127.0.0.1")
    talk(server, wire).ask()
    assert (len(proxy.requests), len(server.requests)) == (1, 1)


def test_a_private_authority_is_trusted_once_it_is_named(serve, talk, env, certificate, wire):
    file, tls = certificate
    server = serve(tls=tls)
    with pytest.raises(ModelError, match="SSL_CERT_FILE") as caught:
        talk(server, wire).ask()
    assert (caught.value.kind, server.visits) == ("tls", [])
    env(SSL_CERT_FILE=file)
    assert talk(server, wire).ask().text == "Finished."


def test_https_to_a_plain_server_is_not_retried(serve, talk, wire):
    server = serve()
    chat = talk(server, wire, base_url=server.url.replace("http", "https"))
    with pytest.raises(ModelError) as caught:
        chat.ask()
    assert (caught.value.kind, chat.remarks) == ("tls", [])


def test_a_refused_key_stops_at_once_and_is_not_shown(serve, talk, env, wire):
    env(LOOPBOX_API_KEY="canary-wrong")
    chat = talk(serve(key="right"), wire)
    with pytest.raises(ModelError, match="LOOPBOX_API_KEY") as caught:
        chat.ask()
    assert (caught.value.kind, caught.value.lasting) == ("key", True)
    assert "canary" not in f"{caught.value!r} {caught.value.__context__!r} {chat.heard}"
    assert not chat.remarks


def test_a_retry_shows_no_secret_and_no_escape(serve, talk, env):
    env(LOOPBOX_API_KEY="canary-key")
    server = serve([fail(500, "canary-key \x1b[2J canary-header canary-query")])
    chat = talk(server, base_url=server.url + "?key=canary-query", extra_headers={"X-Key": "Token canary-header"})
    chat.ask()
    assert "canary" not in chat.remarks[0].text
    assert "\x1b" not in chat.remarks[0].text


def test_the_query_goes_with_every_request_and_into_no_log(serve, talk, wire, caplog):
    caplog.set_level(logging.DEBUG)
    query = "?api-version=2026-10-01&key=canary%2B1"
    server = serve([lambda request: fail(500, f"{request.path} canary+1")])
    chat = talk(server, wire, base_url=server.url + query)
    chat.ask()
    assert all(path.endswith(query) for _, path, _ in server.visits)
    for shown in (chat.remarks[0].text, caplog.text):
        assert "2026-10-01" in shown
        assert "canary" not in shown


def test_a_redirect_is_not_followed(serve, talk, wire):
    other = serve()
    with pytest.raises(ModelError, match=other.url):
        talk([fail(307, headers={"Location": other.url + "/v1"})], wire).ask()
    assert not other.visits


def test_only_the_messages_wire_loads_an_sdk(serve):
    code = (
        "import sys; from loopbox.agent.models.client import *; from loopbox.agent.messages import Prompt\n"
        "for name in ('openai/m', 'openai-responses/m'):\n"
        "    model = connect(Endpoint(name, sys.argv[1]), Deadline(), print)\n"
        "    model.ask(Page('', (), (Prompt('Hi.'),)), Deadline(), print)\n"
        "assert not {'anthropic', 'openai'} & set(sys.modules)"
    )
    server = serve()
    subprocess.run([sys.executable, "-P", "-c", code, server.url], check=True)
    assert [request.wire for request in server.requests] == ["chat", "responses"]
