"""Fetch from a git URL into a clone that all runs share.

The server is asked every time, unless a full commit id is already there. Nothing prompts. A login in the URL goes
to git through its environment, and appears in no file, command line or message.
"""

import hashlib
import re
from pathlib import Path
from urllib.parse import unquote

from loopbox.base import folders
from loopbox.base.cache import private_cache
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import remove_tree
from loopbox.base.urls import URL, without_login
from loopbox.workspaces.git import Git, GitError, users_environment
from loopbox.workspaces.store.objects import algorithm_of, init_bare

from .sites import site_of

NOWHERE = Git(Path("/nonexistent"))
"""For the git commands that need no repository."""
_SCP = re.compile(r"(\w[\w.-]*@[\w.\[\]-]+|\w[\w-]*(\.[\w-]+)+):")
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$LOOPBOX_GIT_USER" "$LOOPBOX_GIT_PASSWORD"; }; f'


def is_url(location: str) -> bool:
    return bool(URL.match(location) or (_SCP.match(location) and not Path(location).exists()))


def submodule_url(parent: str, given: str) -> str:
    if given.startswith(("./", "../")):
        url = parent.rstrip("/")
        for name in given.split("/"):
            if name == "..":
                url = re.sub(r"(?<![:/])/[^/]*$|(?<=:)[^/:]*$", "", url)
            elif name not in (".", ""):
                url += name if url.endswith(":") else f"/{name}"
        return url
    if parent.startswith("file:") or (is_url(given) and not given.lower().startswith("file:")):
        return given
    raise InputError(
        f"{without_login(parent)} has a submodule on this machine's disk ({one_line(given)}), which loopbox does "
        "not read for a remote repository. Clone it yourself and give --repo the folder."
    )


def fetch(
    url: str, ref: str | None, deadline: Deadline, *, history: bool = False, flag: str = "--ref"
) -> tuple[Git, str]:
    """A clone that has the commit at `ref`, and its id. With `history`, it has the commit's ancestors too."""
    ref = ref or "HEAD"
    folder = private_cache("clones") / _digest(without_login(url))
    with folders.locked(folder.with_suffix(".lock"), deadline):
        for whole in (True,) if history else (False, True):
            clone = Git(folder / ("whole" if whole else "tips"))
            if not (clone.directory / "HEAD").exists():
                init_bare(clone.directory, algorithm_of(ref if _COMMIT.fullmatch(ref) else ""))
            for stale in clone.directory.rglob("*.lock"):  # Left by a fetch that was killed.
                stale.unlink()
            if commit := _fetch(clone, url, ref, whole, deadline):
                return clone, commit
    if ref == "HEAD":
        raise InputError(f"{without_login(url)} is empty, or has no default branch. Push to it, or give {flag}.")
    raise InputError(f"{without_login(url)} has no branch, tag or commit {one_line(ref)!r}. Check {flag}.")


def _fetch(clone: Git, url: str, ref: str, whole: bool, deadline: Deadline) -> str | None:
    kept = f"refs/fetched/{_digest(ref)}"
    if _COMMIT.fullmatch(ref) and (commit := clone.commit(kept, deadline)):
        return commit
    command = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
    if re.fullmatch(r"[^\s~^:?*\[\\]+", ref) and "@{" not in ref:
        try:
            _download(clone, url, (*command, *([] if whole else ["--depth=1"])), f"+{ref}:{kept}", deadline=deadline)
            return clone.commit(kept, deadline)
        except GitError as error:
            if not re.search("remote ref|not our ref|unadvertised|shallow|invalid refspec", error.said):
                raise _unreachable(url, error) from None
    if not whole:
        return None
    try:  # A short id, or something like main~2: only a whole clone can tell what it means.
        specs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        _download(clone, url, (*command, "--prune", "--update-head-ok"), *specs, deadline=deadline)
    except GitError as error:
        raise _unreachable(url, error) from None
    if relative := re.fullmatch(r"HEAD([~^].*)", ref):
        return clone.commit(f"{_fetch(clone, url, 'HEAD', whole, deadline)}{relative[1]}", deadline)
    return clone.commit(ref, deadline)


def _download(clone: Git, url: str, command: tuple[str, ...], *refs: str, deadline: Deadline) -> None:
    """A clone starts with SHA-1, and is made anew if the server uses SHA-256. Asking first would slow every fetch."""
    try:
        ask_server(clone, url, command, *refs, deadline=deadline)
    except GitError as error:
        if not (theirs := re.search(r"mismatched algorithms: client \w+; server (sha1|sha256)", error.said)):
            raise
        remove_tree(clone.directory)
        init_bare(clone.directory, theirs[1])
        ask_server(clone, url, command, *refs, deadline=deadline)


def advertised(url: str, ref: str | None, deadline: Deadline) -> str:
    """Text that changes when `ref` moves on the server. Fetches nothing."""
    if ref and _COMMIT.fullmatch(ref):
        return ref
    name = re.split("[~^]", ref or "HEAD")[0]
    return f"{ref} {_list(url, name, deadline)}"


def tags_on(url: str, deadline: Deadline) -> dict[str, str]:
    """The commit of each tag. An annotated tag is listed twice, and its commit last."""
    found = re.findall(r"(?m)^(\w+)\trefs/tags/([^^\n]+)", _list(url, "refs/tags/*", deadline))
    return {name: commit for commit, name in found}


def _list(url: str, pattern: str, deadline: Deadline) -> str:
    try:
        return ask_server(NOWHERE, url, ("ls-remote",), pattern, deadline=deadline).decode(errors="replace")
    except GitError as error:
        raise _unreachable(url, error) from None


def fetched(url: str) -> Git:
    """The clone in which `fetch` keeps single commits. It may not exist."""
    return Git(private_cache("clones") / _digest(without_login(url)) / "tips")


def ask_server(clone: Git, url: str, command: tuple[str, ...], *refs: str, deadline: Deadline) -> bytes:
    """If the server wants a login that git does not have, the user's token for that forge is tried."""
    try:
        return _run(clone, url, command, refs, deadline)
    except GitError as error:
        site = site_of(url) if "could not read Username" in error.said else None
        if not site or site.signed(url) == url:
            raise
        return _run(clone, site.signed(url), command, refs, deadline)


def _run(clone: Git, url: str, command: tuple[str, ...], refs: tuple[str, ...], deadline: Deadline) -> bytes:
    env = users_environment() | {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "SSH_ASKPASS_REQUIRE": "never",
        "GCM_INTERACTIVE": "never",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    }
    settings = [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", "120")]
    if (parts := URL.match(url)) and parts["login"] and parts["scheme"].startswith("http"):
        user, _, password = parts["login"].partition(":")
        env |= {"LOOPBOX_GIT_USER": unquote(user), "LOOPBOX_GIT_PASSWORD": unquote(password)}
        if password or len(user) >= 20:  # A token. The user's own helpers would save it.
            settings += [("credential.helper", ""), (f"credential.{parts['scheme']}://{parts['host']}.helper", _HELPER)]
        else:
            settings += [("credential.username", unquote(user))]
    first = int(count) if (count := env.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    for number, (key, value) in enumerate(settings, first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    env["GIT_CONFIG_COUNT"] = str(first + len(settings))
    return Git(clone.directory, env)(*command, "--", without_login(url), *refs, deadline=deadline)


def _unreachable(url: str, error: GitError) -> InputError:
    return InputError(
        f"Cannot fetch {one_line(without_login(url), 300)}: {error.said} Check the address. loopbox never asks for "
        "a password: a private repository needs a credential helper, an ssh agent, its forge's token or one in the URL."
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]
