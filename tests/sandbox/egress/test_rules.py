"""Address rules are tested here, on the pure function. Nothing connects anywhere."""

from ipaddress import IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.errors import InputError
from loopbox.sandbox.egress.rules import EgressRules, Rule, is_public, parse_rule

PUBLIC = ip_address("93.184.215.14")
INSIDE = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
    *("192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3", "168.63.129.16/32"),
)
inside4 = st.sampled_from(INSIDE).flatmap(lambda network: st.ip_addresses(network=network))
inside = st.one_of(
    inside4,
    inside4.map(lambda address: IPv6Address(f"::ffff:{address}")),
    inside4.map(lambda address: IPv6Address(f"64:ff9b::{address}")),
    inside4.map(lambda address: IPv6Address(b"\x20\x02" + address.packed + bytes(10))),
    st.sampled_from(["::/96", "fc00::/7", "fe80::/9", "ff00::/8"]).flatmap(lambda net: st.ip_addresses(network=net)),
)
names = st.from_regex(r"[a-z]{1,8}(\.[a-z]{1,8}){0,2}", fullmatch=True)
ports = st.integers(1, 65535)


def rules(*allow, any_public=False):
    return EgressRules(tuple(map(parse_rule, allow)), any_public)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("example.org", Rule("example.org")),
        (" Example.ORG.:443 ", Rule("example.org", 443)),
        ("*.example.org:8080", Rule("*.example.org", 8080)),
        ("bücher.example", Rule("xn--bcher-kva.example")),
        ("10.0.0.5:81", Rule("10.0.0.5", 81)),
        ("0:0::1", Rule("::1")),
        ("[::1]:81", Rule("::1", 81)),
    ],
)
def test_a_rule_has_one_spelling(text, rule):
    assert parse_rule(text) == rule == parse_rule(str(rule))


@pytest.mark.parametrize(
    "text",
    ["", "*", "*.", "a.*.b", "*b.c", "a..b", "a b", "a,b", "a:0", "a:65536", "a:x", "10.0.0.0/8", "*.10.0.0.1", "[a]"],
)
def test_a_bad_rule_is_refused(text):
    with pytest.raises(InputError, match="--allow-host"):
        parse_rule(text)


def test_a_url_is_refused_without_repeating_its_password():
    with pytest.raises(InputError, match="no scheme") as error:
        parse_rule("https://me:hunter2@example.org/simple")
    assert "hunter2" not in str(error.value)


@given(st.text(max_size=30))
def test_any_text_is_a_rule_or_an_input_error(text):
    try:
        rule = parse_rule(text)
    except InputError:
        return
    assert parse_rule(str(rule)) == rule


@given(names, ports, st.lists(st.ip_addresses(), max_size=3), st.booleans())
def test_without_rules_nothing_is_reached(name, port, addresses, upstream):
    assert not EgressRules().judge_name(name, port).allowed
    assert not EgressRules().judge(name, port, addresses, upstream=upstream).allowed


@given(names, ports, inside)
def test_an_inside_address_needs_its_name_outright(name, port, address):
    host = f"{name}.example.org"
    for loose in (rules(any_public=True), rules("*.example.org")):
        assert not loose.judge(host, port, [address]).allowed
        assert not loose.judge(str(address), port, [address]).allowed
        assert loose.judge(host, port, [address, PUBLIC]).addresses == (PUBLIC,)
        assert not loose.judge(host, port, [address, PUBLIC], upstream=True).allowed
    assert rules(host).judge(host, port, [address]).addresses == (address,)
    assert rules(str(address), any_public=True).judge(host, port, [address]).addresses == (address,)


@given(ports, ports)
def test_a_port_in_a_rule_is_the_only_one(allowed, asked):
    for rule in (f"a.example.org:{allowed}", f"*.example.org:{allowed}"):
        assert rules(rule).judge("a.example.org", asked, [PUBLIC]).allowed == (allowed == asked)


@pytest.mark.parametrize("host", ["example.org", "badexample.org", "a.example.org.other.example", "org"])
def test_a_suffix_covers_only_names_under_it(host):
    assert not rules("*.example.org").judge_name(host, 443).allowed


def test_a_suffix_covers_no_address():
    assert not rules("*.14").judge_name(str(PUBLIC), 443).allowed


@pytest.mark.parametrize("address", [str(PUBLIC), "2606:2800:21f::1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"])
def test_public_addresses(address):
    assert is_public(ip_address(address))


def test_a_documentation_address_stands_in_only_for_a_name_on_a_web_port():
    address, anywhere = ip_address("198.51.100.7"), rules(any_public=True)
    assert anywhere.judge("example.org", 443, [address]).allowed
    assert not anywhere.judge("example.org", 22, [address]).allowed
    assert not anywhere.judge(str(address), 443, [address]).allowed


def test_a_name_that_does_not_resolve_is_left_to_an_upstream_proxy_unless_it_looks_local():
    anywhere = rules(any_public=True)
    assert not anywhere.judge("example.org", 443, []).allowed
    assert anywhere.judge("example.org", 443, [], upstream=True).allowed
    for name in ("wiki", "wiki.internal"):
        assert not anywhere.judge(name, 443, [], upstream=True).allowed
        assert rules(name).judge(name, 443, [], upstream=True).allowed


def test_the_boxs_own_loopback_stays_its_own_unless_all_of_the_hosts_is_allowed():
    assert rules("localhost:5432").forwarded == {5432: "localhost"}
    assert rules("localhost:5432").direct == ["localhost", "127.0.0.1", "::1"]
    assert rules("127.0.0.1").direct == ["localhost", "::1"]
