"""`verify --pr`: somebody's pull request, judged as merged onto its base, under the user's settings alone."""

import re
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopbox.base.errors import InputError
from loopbox.base.urls import without_login
from loopbox.forges import open_forge
from loopbox.ops.latest import is_clone_of
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.report.history import read_history
from loopbox.report.markdown import run_markdown
from loopbox.runner.run import Caller
from loopbox.runner.verify import verify_patch
from loopbox.settings.config import load_job
from loopbox.settings.remembered import remembered_for
from loopbox.workspaces.source.remote import fetch
from loopbox.workspaces.source.sites import Kind, site_of

_MARKER = "<!-- loopbox verify -->"
_ADDRESS = re.compile(r"(https?://[^?#]+?)/(pull|pulls|-/merge_requests)/(\d{1,9})(?:[/?#].*)?")
_KINDS: dict[str, Kind] = {"pull": "github", "pulls": "gitea", "-/merge_requests": "gitlab"}


def verify_pull(
    url: str,
    flags: Mapping[str, Any],
    config: Path | None,
    caller: Caller,
    say: Callable[[str], None],
    *,
    commit: str | None = None,
    comment: bool = False,
) -> Receipt:
    """`commit` is judged in the place of the pull request's latest."""
    found = _ADDRESS.fullmatch(without_login(url.strip()))
    if not (found and (site := site_of(found[1]))):
        raise InputError("--pr takes the address of a pull request's page, such as https://HOST/OWNER/REPO/pull/12.")
    if flags.get("repo"):
        raise InputError("--pr names the repository by itself. Leave --repo out.")
    site = replace(site, kind=site.kind or _KINDS[found[2]])
    if comment:
        site.require_token()
    with closing(open_forge(site, caller.deadline, say)) as forge:
        path, repo = site.path_of(found[1]), f"{site.root}/{site.path_of(found[1])}.git"
        pull = forge.pull(path, int(found[3]))
        job = load_job({"ref": f"refs/heads/{pull.base}", **flags, "repo": repo}, config, _remembered_here(repo))
        head = commit or forge.head_ref.format(pull.number)
        _, head = fetch(repo, head, caller.deadline, history=True, flag="--pr")
        name = f"pull request {path}#{pull.number}, at {head[:12]}"
        receipt = verify_patch(job, None, head, caller, name=name)
        if comment and receipt.dir and not caller.deadline.interrupted:
            judged = {head} if commit else {head, pull.head}  # The API and git may be a push apart.
            if forge.pull(path, pull.number).head not in judged:
                say("The pull request has a newer commit by now, so its comment is left as it is.")
                return receipt
            report = run_markdown(read_history(RunFolder(receipt.dir)))
            forge.keep_comment(path, pull, _MARKER, f"{_MARKER}\nOn commit `{head[:12]}`:\n\n{report}")
    return receipt


def _remembered_here(repo: str) -> Path | None:
    """What `init` saved for the checkout that the user is in, if that is a clone of `repo`."""
    known = remembered_for(None)
    return known[1] if known and is_clone_of(Path(known[0]), repo) else None
