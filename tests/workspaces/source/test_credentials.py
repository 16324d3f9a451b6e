import pytest

from loopbox.workspaces.source.credentials import is_credential

# In pieces, or scanners would take this file for a leak.
KEY = b"-----BEGIN OPENSSH " + b"PRIVATE KEY-----\nAAAA\n"
TOKEN = b"ghp" + b"_" + b"a1" * 18
CERTIFICATE = b"-----BEGIN CERTIFICATE-----\nAAAA\n"

CREDENTIALS = """
    .env .env.local .envrc prod.env config/PROD.ENV prod.env.bak id_rsa deploy/id_ed25519 id_rsa.old server.key a.pem
    store.p12 .netrc .npmrc .pypirc .git-credentials .pgpass .docker/config.json .cargo/credentials.toml credentials
    gcp-credentials.json client_secret_1.json service-account-key.json config/secrets.yml secrets.prod.yaml
    secrets/db.txt terraform.tfstate terraform.tfstate.backup prod.auto.tfvars kubeconfig .bash_history
"""
SOURCE = """
    credentials.py secrets.py secrets/store.go test_secrets.py id_rsa_parser.py id_rsa.pub env.py environment.yml
    keys.py key.rs token.py tokens.json locales/en/auth.json .env.example secrets.sample.yaml docs/credentials.md
    main.tf config.json Dockerfile secretary.txt
"""


def test_credentials_are_told_from_source_by_name():
    assert [path for path in CREDENTIALS.split() if not is_credential(path, False)] == []
    assert [path for path in SOURCE.split() if is_credential(path, False)] == []


def test_folders():
    assert all(is_credential(path, True) for path in (".aws", "home/.ssh", ".config/gcloud", ".kube", ".env"))
    assert not any(is_credential(path, True) for path in ("secrets", "credentials", "env", "aws", ".config"))


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        ("deploy_key", KEY, True),
        ("deploy_key", KEY.replace(b"\n", b" \r\n"), True),
        ("robot.json", b'{"private_key": "' + KEY.replace(b"\n", b"\\n") + b'"}', True),
        ("my-token.txt", TOKEN, True),
        (".yarnrc.yml", b"npmAuthToken: " + TOKEN, True),
        ("auth.json", b'{"refresh_token": "' + b"x" * 30 + b'"}', True),
        (".env.example", b"TOKEN=" + TOKEN, True),
        ("both.pem", CERTIFICATE + KEY, True),
        ("ca.pem", CERTIFICATE, False),
        ("auth.json", b'{"password": "Your password", "access_token": "Access token"}', False),
        ("test_keys.py", KEY, False),
        ("bin/make-key", b"#!/bin/sh\ncat <<END\n" + KEY, False),
    ],
)
def test_content_decides_where_a_name_cannot(path, content, expected):
    assert is_credential(path, False, lambda: content) == expected
