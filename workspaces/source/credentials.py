"""Which files usually hold credentials, or state that does. Globs are in lower case, and name at most one folder.

Code is never judged by its content, and a name that code may have counts only with the suffix of a data file.
"""

import fnmatch
import re
from collections.abc import Callable
from functools import cache

from loopbox.base.tree import parents

_FOLDERS = """
    .env* .secrets .ssh .gnupg .password-store .aws .azure .gcloud .config/gcloud .kube .oci .terraform .pulumi
"""
_FILES = """
    .env* *.env *.env.local .flaskenv .dev.vars* .secret .secrets* *.secret *.secrets local.settings.json
    id_rsa id_dsa id_ecdsa id_ed25519 id_*_sk *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.keytab *.kdbx *.ovpn
    .netrc _netrc .authinfo .git-credentials .gitcookies .htpasswd .pgpass .pg_service.conf .my.cnf .mylogin.cnf
    .npmrc .pypirc .dockercfg .docker/config.json gh/hosts.yml .m2/settings*.xml .terraformrc .sentryclirc
    .boto .s3cfg .databrickscfg rclone.conf kubeconfig kubeconfig.y*ml *.kubeconfig .vault-token .vault?pass*
    credentials .credentials credentials.xml *accesskeys.csv token.pickle .token *.token
    *.tfstate *.tfstate.* *.tfvars *.tfvars.json *.tfrc.json *.tfplan tfplan .*_history
"""
_DATA_NAMES = """
    secret secrets secrets.* *[._-]secret *[._-]secrets *credentials client_secret* service?account*key* secrets/*
"""
_SETTINGS_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties")
_DATA_SUFFIXES = frozenset({*_SETTINGS_SUFFIXES, ".txt", ".csv"})
_READ_SUFFIXES = frozenset({*_SETTINGS_SUFFIXES, "", ".pem", ".key", ".priv", ".asc"})
_HINT = re.compile("key|token|secret|pass|cred|auth")
"""Text and tables come in great numbers, so they are read only if their name has one of these."""

_TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|tmpl|tpl|dist|schema)s?($|\.\w+$)|\.pub$")
_BACKUP = re.compile(r"(~|\.(bak|backup|old|orig|save|swp|\d+))$")

_SEARCHED_BYTES = 16_384
_KEYS_AND_TOKENS = rb"""
    -----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(\s|\\[rn])
    PuTTY-User-Key-File-\d
    AGE-SECRET-KEY-1\w{50}
    sk(-ant-|-proj-|-or-|_live_)[\w-]{24}
    gh[pousr]_[A-Za-z0-9]{36}
    github_pat_\w{40}
    glpat-[\w-]{20}
    xox[abpr]-\d[\w-]{20}
    pypi-AgE[\w-]{40}
    npm_[A-Za-z0-9]{36}
    hf_[A-Za-z]{34}
    aws_secret_access_key *= *[\w/+]{40}
    client-key-data: *[\w/+]{40}
    "(refresh|access)_token": *"[^"\s]{20}
    "http-basic": *\{
"""
"""One to a line. Each begins with plain text, which is searched for far more quickly than a choice between them."""
_PUBLIC_KEY = re.compile(rb"-----BEGIN (CERTIFICATE|[A-Z ]*PUBLIC KEY)")


def is_credential(path: str, is_folder: bool, content: Callable[[], bytes | None] = lambda: None) -> bool:
    """A key or a token is told by its content too, and so is a certificate that only has the name of a key."""
    above, _, name = path.lower().rpartition("/")
    name, folder = _BACKUP.sub("", name), above.rpartition("/")[2]
    if is_folder:
        return _matches(_FOLDERS, folder, name)
    stem, _, last = name.rpartition(".")
    suffix = f".{last}" if stem else ""
    is_data = suffix in _DATA_SUFFIXES
    listed = _matches(_FILES, folder, name) or (is_data and _matches(_DATA_NAMES, folder, stem))
    worth_reading = listed or suffix in _READ_SUFFIXES or (is_data and _HINT.search(name))
    if worth_reading and (data := content()):
        if any(token.search(data, 0, _SEARCHED_BYTES) for token in _tokens()) and not data.startswith(b"#!"):
            return True
        if suffix in (".pem", ".key") and b"PRIVATE" not in data and _PUBLIC_KEY.search(data):
            return False
    return listed and not _TEMPLATE.search(name)


def lies_in_credentials(path: str, is_folder: bool = False) -> bool:
    """Whether, by names alone, `path` is a credential or lies in a folder of them."""
    return is_credential(path, is_folder) or any(is_credential(folder, True) for folder in parents(path))


def _matches(globs: str, folder: str, name: str) -> bool:
    by_name, by_folder = _compile(globs)
    return bool(by_name.match(name) or by_folder.match(f"{folder}/{name}"))


@cache
def _compile(globs: str) -> list[re.Pattern[str]]:
    """Every untracked file is looked up, and this is several times as quick as the matcher of whole paths."""
    kinds = ([glob for glob in globs.split() if ("/" in glob) == in_folder] for in_folder in (False, True))
    return [re.compile("|".join(map(fnmatch.translate, kind))) for kind in kinds]


@cache
def _tokens() -> list[re.Pattern[bytes]]:
    return [re.compile(line.strip()) for line in _KEYS_AND_TOKENS.strip().splitlines()]
