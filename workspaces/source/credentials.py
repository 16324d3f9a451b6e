"""Which files usually hold credentials, or state that does. Globs are written as in .gitignore, in lower case.

Code is never judged by its content, and a name that code may have counts only with the suffix of a data file.
"""

import os
import re
from collections.abc import Callable

from loopbox.workspaces.ignore import match


def _rules(globs: str) -> str:
    return "\n".join(globs.split())


_FOLDERS = _rules("""
    .env .envs .env.* .envdir .secrets .ssh .gnupg .password-store .aws .azure .gcloud **/.config/gcloud .kube .oci
    .terraform .pulumi
""")
_FILES = _rules("""
    .env* *.env *.env.local .flaskenv .dev.vars* .secret .secrets* *.secret *.secrets local.settings.json
    id_rsa id_dsa id_ecdsa id_ed25519 id_*_sk *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.keytab *.kdbx *.ovpn
    .netrc _netrc .authinfo .git-credentials .gitcookies .htpasswd .pgpass .pg_service.conf .my.cnf .mylogin.cnf
    .npmrc .pypirc .dockercfg **/.docker/config.json **/gh/hosts.yml **/.m2/settings*.xml .terraformrc .sentryclirc
    .boto .s3cfg .databrickscfg rclone.conf kubeconfig kubeconfig.y*ml *.kubeconfig .vault-token .vault?pass*
    credentials .credentials credentials.xml *accesskeys.csv token.pickle .token *.token
    *.tfstate *.tfstate.* *.tfvars *.tfvars.json *.tfrc.json *.tfplan tfplan .*_history
""")
_DATA_NAMES = _rules("""
    secret secrets secrets.* *[._-]secret *[._-]secrets *credentials client_secret* service?account*key*
    **/secrets/*
""")
_DATA_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".txt", ".csv")
_KEY_SUFFIXES = ("", ".pem", ".key", ".priv", ".asc")

_TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|tmpl|tpl|dist|schema)s?($|\.\w+$)|\.pub$")
_BACKUP = re.compile(r"(~|\.(bak|backup|old|orig|save|swp|\d+))$")

_SEARCHED_BYTES = 16_384
_KEY_OR_TOKEN = re.compile(
    rb"""
      -----BEGIN\ [A-Z0-9\ ]*PRIVATE\ KEY[A-Z\ ]*-----(\r?\n|\\n) | PuTTY-User-Key-File-\d | AGE-SECRET-KEY-1\w{50}
    | sk-(ant|proj|or)-[\w-]{32} | sk_live_\w{20} | gh[pousr]_\w{36} | github_pat_\w{40} | glpat-[\w-]{20}
    | xox[abpr]-\d[\w-]{20} | pypi-AgE[\w-]{40} | npm_[A-Za-z0-9]{36} | hf_[A-Za-z]{34}
    | aws_secret_access_key\ *=\ *[\w/+]{40} | client-key-data:\ *[\w/+]{40}
    | "(refresh|access)_token":\ *"[^"\s]{20} | "http-basic":\ *\{
    """,
    re.VERBOSE,
)
_PUBLIC_KEY = re.compile(rb"-----BEGIN (CERTIFICATE|[A-Z ]*PUBLIC KEY)")


def is_credential(path: str, is_folder: bool, content: Callable[[], bytes | None] = lambda: None) -> bool:
    """A key or a token is told by its content too, and so is a certificate that only has the name of a key."""
    path = _BACKUP.sub("", path.lower())
    if is_folder:
        return bool(match(_FOLDERS, path, True))
    name = path.rpartition("/")[2]
    suffix = os.path.splitext(name)[1]
    is_data = suffix in _DATA_SUFFIXES
    is_template = _TEMPLATE.search(name)
    listed = match(_FILES, path, False) or (is_data and match(_DATA_NAMES, path.removesuffix(suffix), False))
    if (listed or is_data or suffix in _KEY_SUFFIXES) and (data := content()):
        if _KEY_OR_TOKEN.search(data, 0, _SEARCHED_BYTES) and not data.startswith(b"#!"):
            return True
        if suffix in (".pem", ".key") and b"PRIVATE" not in data and _PUBLIC_KEY.search(data):
            return False
    return bool(listed) and not is_template
