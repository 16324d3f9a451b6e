import os

import pytest

from loopbox.sandbox import egress
from loopbox.sandbox.egress.host import CA_BUNDLE, HostSettings, index_rules, read_host
from loopbox.sandbox.policy import Egress
from tests.support.repos import write_files

CERTIFICATE = b"-----BEGIN CERTIFICATE-----\nb3Vycw==\n-----END CERTIFICATE-----\n"


@pytest.fixture(autouse=True)
def bare_host(monkeypatch, tmp_path):
    for name in list(os.environ):
        if any(part in name.upper() for part in ("PROXY", "PIP_", "NPM_", "UV_", "CERT", "_CA")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


def test_indexes_come_from_files_as_people_save_them_and_variables_win(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_bytes(
        b"\xef\xbb\xbf[global]\r\nindex-url = https://a.example/simple\r\n"
        b"[install]\r\nextra_index_url =\r\n  http://b.example:81/%7e\r\n  https://c.example\r\n"
    )
    (tmp_path / ".npmrc").write_text('; ours\nregistry = "https://old.example/"\n//old.example/:_authToken=t\n')
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert read_host(True).indexes["NPM_CONFIG_REGISTRY"] == "https://old.example/"
    monkeypatch.setenv("npm_config_registry", "https://d.example/")
    places = [str(rule) for rule in index_rules(read_host(True).indexes)]
    assert places == ["a.example:443", "b.example:81", "c.example:443", "d.example:443"]


def test_pip_and_uv_each_get_the_others_index_if_they_have_none(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_INDEX_URL", "https://a.example")
    assert read_host(True).indexes["UV_DEFAULT_INDEX"] == "https://a.example"
    write_files(
        tmp_path, {"uv/uv.toml": '\ufeff[[index]]\r\nname = "our-own"\r\nurl = "https://b.example"\r\ndefault = true'}
    )
    monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", "hunter/2")
    assert read_host(True).indexes == {
        "PIP_INDEX_URL": "https://a.example",
        "UV_DEFAULT_INDEX": "https://:hunter%2F2@b.example",
    }
    monkeypatch.delenv("PIP_INDEX_URL")
    assert read_host(True).public_indexes() == dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), "https://b.example")


def test_a_box_gets_the_index_only_when_asked_and_never_a_login(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter2@a.example/simple")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:hunter2@proxy.example")
    assert "PIP_INDEX_URL" not in egress.environment(Egress())
    variables = egress.environment(Egress(host_settings=True))
    assert variables["PIP_INDEX_URL"] == "https://a.example/simple"
    assert "hunter2" not in f"{variables} {read_host(True)}"


def test_only_certificates_leave_a_pem_file(tmp_path, monkeypatch):
    assert egress.files(Egress()) == {}
    (tmp_path / "ca.pem").write_bytes(b"-----BEGIN PRIVATE KEY-----\na2V5\n-----END PRIVATE KEY-----\n" + CERTIFICATE)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    bundle = egress.files(Egress())[CA_BUNDLE]
    assert bundle.startswith(CERTIFICATE)
    assert b"PRIVATE" not in bundle
    assert egress.environment(Egress())["SSL_CERT_FILE"] == CA_BUNDLE


def test_the_hosts_proxy_exceptions_are_kept():
    host = HostSettings(proxies={"https": "proxy.example:81", "no": " .a.example, *.b.example,c.example:8443,"})
    assert host.upstream("https", "bad-a.example", 443) == "http://proxy.example:81"
    assert host.upstream("https", "c.example", 443)
    for name, port in [("a.example", 443), ("x.b.example", 443), ("c.example", 8443), ("localhost", 443)]:
        assert host.upstream("https", name, port) is None
    assert host.upstream("http", "d.example", 80) is None
    assert HostSettings(proxies={"https": "proxy.example", "no": "*"}).upstream("https", "d.example", 443) is None
