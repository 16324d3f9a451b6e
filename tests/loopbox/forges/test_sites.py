"""Which token belongs to which host. Nothing here makes a connection."""

import pytest

from loopbox.base.errors import InputError
from loopbox.workspaces.source.sites import Site, site_of

# Like the real ones, both give a variable's token for any host. gh gives that of github.com for its subdomains too,
# and glab falls back on a token that was set for no host.
GH = """#!/bin/sh
[ "$1 $2 $3" = "auth token --hostname" ] || exit 2
[ -n "$GH_ENTERPRISE_TOKEN" ] && echo "$GH_ENTERPRISE_TOKEN" && exit
case $4 in github.com | *.github.com) echo gh-public;; hub.test) echo gh-own;; *) exit 1;; esac
"""
GLAB = """#!/bin/sh
[ "$*" = "config get host" ] && echo "$DEFAULT_HOST" && exit
[ "$1 $2 $3" = "config get token" ] || exit 2
[ -n "$GITLAB_TOKEN" ] && echo "$GITLAB_TOKEN" && exit
case $5 in lab.test) echo glab-own;; *) echo "$FOR_NO_HOST";; esac
"""


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


@pytest.fixture
def logged_in(programs):
    for name, script in {"gh": GH, "glab": GLAB}.items():
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)


@pytest.mark.parametrize(
    ("variables", "own", "others"),
    [
        (
            "GH_TOKEN=t",
            "https://github.com/a/b https://me@GitHub.com:443/a git@github.com:a/b ssh://git@ssh.github.com:443/a/b",
            "http://github.com/a https://github.com.evil.test/a https://github.com@evil.test/a https://github.com:8/a "
            "https://evil.test/github.com/a https://gitlab.com/a",
        ),
        ("GITHUB_TOKEN=t GITHUB_SERVER_URL=https://hub.test", "https://hub.test/a", "https://github.com/a"),
        ("GH_ENTERPRISE_TOKEN=t GH_HOST=hub.test", "https://hub.test/a git@hub.test:a/b", "https://github.com/a"),
        ("GH_ENTERPRISE_TOKEN=t GH_HOST=github.com", "", "https://github.com/a"),
        ("GH_ENTERPRISE_TOKEN=t", "", "https://hub.test/a https://github.com/a"),
        ("GITLAB_TOKEN=t", "https://gitlab.com/a/b/c", "https://lab.test/a"),
        ("GITLAB_TOKEN=t GITLAB_URI=https://lab.test", "https://lab.test/a", "https://gitlab.com/a"),
        ("GITLAB_TOKEN=t GITLAB_URL=https://lab.test", "https://lab.test/a", "https://gitlab.com/a"),
        (
            "GITLAB_TOKEN=t GITLAB_HOST=https://x.test/lab/",
            "https://x.test/lab/a",
            "https://x.test/label/a https://x.test/a http://x.test/lab/a https://gitlab.com/a",
        ),
        ("GITEA_TOKEN=t GITEA_URL=http://tea.test:3000", "http://tea.test:3000/a", "http://tea.test:3001/a"),
        ("GITEA_TOKEN=t", "", "https://gitea.com/a https://codeberg.org/a"),
    ],
)
def test_a_variables_token_belongs_to_one_host(monkeypatch, variables, own, others):
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    assert [url for url in f"{own} {others}".split() if site_of(url).token] == own.split()


def test_gh_and_glab_give_only_what_they_keep_for_that_host(logged_in, monkeypatch):
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "for-any-host")
    monkeypatch.setenv("GITLAB_TOKEN", "variable")
    expected = {
        "https://github.com/a": ("github", "gh-public"),
        "git@hub.test:a/b": ("github", "gh-own"),
        "https://lab.test/a": ("gitlab", "glab-own"),
        "https://gitlab.com/a": ("gitlab", "variable"),
        "https://evil.test/a": (None, ""),
        "https://somebody.github.com/a": (None, ""),
        "http://hub.test/a": (None, ""),
    }
    assert {url: (site_of(url).kind, site_of(url).token) for url in expected} == expected


@pytest.mark.parametrize(
    ("default", "own"), [("", "gitlab.com"), ("home.test", "home.test"), ("https://home.test", "home.test")]
)
def test_glabs_token_for_no_host_belongs_to_its_default_host(logged_in, monkeypatch, default, own):
    monkeypatch.setenv("FOR_NO_HOST", "global")
    monkeypatch.setenv("DEFAULT_HOST", default)
    tokens = {host: site_of(f"https://{host}/a").token for host in ("gitlab.com", "home.test", "evil.test", "lab.test")}
    assert {host: token for host, token in tokens.items() if token} == {own: "global", "lab.test": "glab-own"}


def test_only_the_sites_own_addresses_are_signed():
    site = Site("gitlab", "https://x.test/lab", "a/b@c")
    assert site.signed("https://x.test/lab/a.git") == "https://oauth2:a%2Fb%40c@x.test/lab/a.git"
    others = ["https://x.test/label/a", "http://x.test/lab/a", "https://x.test.evil.test/lab/a", "git@x.test:a"]
    assert list(map(site.signed, others)) == others
    assert site.token not in repr(site)
    assert {site.path_of(url) for url in ("https://x.test/lab/a/b/c.git/", "git@x.test:a/b/c.git")} == {"a/b/c"}


@pytest.mark.parametrize("url", ["/srv/app", "file:///srv/app", "../app", "https://[bad/a"])
def test_what_is_on_no_forge(url):
    assert site_of(url) is None


@pytest.mark.parametrize(
    ("kind", "root", "variable"),
    [
        ("github", "https://github.com", "GH_TOKEN"),
        ("github", "https://github.company.test", "GH_ENTERPRISE_TOKEN"),
        ("gitlab", "https://lab.test", "GITLAB_TOKEN"),
    ],
)
def test_the_remedy_for_a_missing_token_works(monkeypatch, kind, root, variable):
    with pytest.raises(InputError, match=variable) as caught:
        Site(kind, root).require_token()
    for word in str(caught.value).split():
        if "=" in word:
            monkeypatch.setenv(*word.split("="))
    monkeypatch.setenv(variable, "t")
    assert site_of(f"{root}/a/b") == Site(kind, root, "t")


def test_a_token_that_no_header_can_hold_is_refused_unseen(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "first\nsecond")
    with pytest.raises(InputError) as caught:
        site_of("https://github.com/a")
    assert "second" not in str(caught.value)
