"""The proxy, over real sockets, against servers on loopback."""

import asyncio
import base64
import socket
from contextlib import closing

import pytest

from loopbox.sandbox.egress.host import HostSettings
from loopbox.sandbox.egress.proxy import Proxy
from loopbox.sandbox.egress.relay import Socket
from loopbox.sandbox.egress.rules import EgressRules, parse_rule
from loopbox.sandbox.policy import Decision
from tests.support.web import serve


@pytest.fixture
def web():
    with serve({"/a?b": b"hello", "http://named.example/a": b"by proxy"}) as server:
        yield server


@pytest.fixture
def resolver(monkeypatch):
    """Names under .example get the next answer in `answers`, then none, and are never looked up for real."""
    real = socket.getaddrinfo

    def look_up(host, *args, **options):
        if not host.endswith(".example"):
            return real(host, *args, **options)
        look_up.asked.append(host)
        if not look_up.answers:
            raise socket.gaierror
        return real(look_up.answers.pop(0), *args, **options)

    look_up.asked, look_up.answers = [], []
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return look_up


def ask(request, *allow, any_public=False, proxies=None):
    """The reply to `request`, and the decisions."""
    decisions = []
    rules = EgressRules(tuple(map(parse_rule, allow)), any_public)
    proxy = Proxy(rules, HostSettings(proxies=proxies or {}), decisions.append)

    async def main():
        ours, theirs = [Socket(*await asyncio.open_connection(sock=end)) for end in socket.socketpair()]
        with closing(theirs):
            served = asyncio.create_task(proxy.serve(theirs))
            with closing(ours):
                await ours.write(request.encode("latin-1"))
                reply = await ours.reader.read()
            await served
        return reply.decode()

    return asyncio.run(asyncio.wait_for(main(), 60)), decisions


def get(url, headers=""):
    return f"GET {url} HTTP/1.1\r\nHost: other.example\r\n{headers}\r\n"


def connect(place):
    return f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n\r\n"


def test_plain_http_goes_to_the_judged_host_under_that_name(web):
    reply, decisions = ask(get(f"http://{web.place}/a?b", "Proxy-Authorization: x\r\nAccept: */*\r\n"), web.place)
    assert reply.endswith("hello")
    assert decisions == [Decision("127.0.0.1", web.port, True, f"allowed by {web.place}")]
    assert web.requests == [("GET", "/a?b", {"Host": web.place, "Connection": "close", "Accept": "*/*"})]


def test_a_body_is_passed_on(web):
    body = "x" * 100_000
    reply, _ = ask(f"POST http://{web.place}/ HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}", web.place)
    assert reply.endswith(f"\r\n\r\n{body}")


def test_a_tunnel_keeps_bytes_sent_ahead_of_its_reply(web):
    reply, _ = ask(connect(web.place) + get("/a?b"), web.place)
    assert reply.startswith("HTTP/1.1 200")
    assert reply.endswith("hello")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "LOCALHOST.", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
def test_loopback_is_no_public_host_however_it_is_spelt(web, host):
    for request in (connect(f"{host}:{web.port}"), get(f"http://{host}:{web.port}/a?b")):
        reply, [decision] = ask(request, any_public=True)
        assert reply.startswith("HTTP/1.1 403")
        assert "--allow-host" in reply.splitlines()[0]
        assert not decision.allowed
    assert web.requests == []


def test_a_name_off_the_list_is_not_even_resolved(resolver):
    _, decisions = ask(connect("data.other.example:443"), "named.example")
    assert decisions == [Decision("data.other.example", 443, False, "not on the list")]
    assert resolver.asked == []


def test_the_address_that_was_judged_is_the_one_connected_to(web, resolver):
    resolver.answers.append("127.0.0.1")
    reply, _ = ask(get(f"http://named.example:{web.port}/a?b"), web.place, any_public=True)
    assert reply.endswith("hello")
    assert resolver.asked == ["named.example"]


@pytest.mark.parametrize(
    "request_",
    [
        "\x16\x03\x01 junk\r\n\r\n",
        get("/relative"),
        get("ftp://named.example/"),
        get("http://[/"),
        get("http://named.example/", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"),
        connect("named.example:99999"),
        "GET /" + "x" * 100_000,
    ],
    ids=range(7),
)
def test_a_malformed_request_is_answered_and_goes_nowhere(request_, resolver):
    reply, decisions = ask(request_, "named.example")
    assert reply.startswith("HTTP/1.1 400")
    assert decisions == resolver.asked == []


def test_a_server_that_is_down_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        assert ask(connect(place), place)[0].startswith(f"HTTP/1.1 502 loopbox: {place} does not answer")


def test_an_upstream_proxy_gets_the_login_and_only_the_judged_request(web, resolver):
    proxies = dict.fromkeys(("http", "https"), f"http://me:p%40ss@{web.place}")
    plain = ask(get("http://named.example/a") + get("http://other.example/"), "named.example", proxies=proxies)
    tunnel = ask(connect("named.example:443") + get("/a?b"), "named.example", proxies=proxies)
    assert plain[0].endswith("by proxy")
    assert tunnel[0].endswith("hello")
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert [(target, headers.get("Proxy-Authorization")) for _, target, headers in web.requests] == [
        ("http://named.example/a", login),
        ("named.example:443", login),
        ("/a?b", None),
    ]


def test_an_upstream_proxy_of_another_kind_is_reported_without_its_login(web, resolver):
    reply, _ = ask(connect("named.example:443"), "named.example", proxies={"all": f"socks5://me:hunter2@{web.place}"})
    assert reply.startswith("HTTP/1.1 502")
    assert "hunter2" not in reply
