"""Which patches may be published. Nothing like --force lifts these."""

from loopbox.checks.globs import Globs
from loopbox.checks.review import runs_when_pushed
from loopbox.ops.apply import Delivery
from loopbox.ops.handover import HeldBack, Hold, holds_on
from loopbox.record.receipt import UNCOMMITTED
from loopbox.record.store import RunFolder
from loopbox.workspaces.patch import listed

from .commits import Merged
from .context import Context, Wishes

_INCLUDING = ("*.gitlab-ci.yml", ".gitlab/*.yml", "ci/*.yml", "*azure-pipelines*.yml")


def publishable(run: RunFolder, wishes: Wishes) -> Delivery:
    work = Delivery.of(run, force=True)
    ledger = work.ledger
    if holds := holds_on(ledger, work.patch, in_batch=True):
        raise HeldBack(holds, "Only a patch that passed is published.")
    if not (work.patch and ledger.origin):
        raise HeldBack([], "The run changed nothing, so there is nothing to publish.")
    if ledger.verdict != "passed" and not wishes.allow_unchecked:
        raise HeldBack([Hold("unchecked", "The run had no checks.")], "To publish it anyway, add --allow-unchecked.")
    if ledger.started.judged == UNCOMMITTED or ledger.started.job.get("repo_in_image"):
        raise HeldBack([], "Its patch is your uncommitted work, or is for an image. Commit and push that with git.")
    return work


def require_allowed(context: Context, merged: Merged) -> None:
    allowed = Globs(f"/{name.removeprefix('./').lstrip('/')}" for name in context.wishes.allow)

    def is_included(path: str) -> bool:
        """GitLab and Azure take a pipeline's steps from any file that they name."""
        looking = ("--no-literal-pathspecs", "grep", "-l", "-F", "-e", path, merged.base.commit, "--", *_INCLUDING)
        return path.endswith((".yml", ".yaml")) and bool(merged.base.git.line(*looking, deadline=context.deadline))

    if held := [path for path in merged.paths if path not in allowed and (runs_when_pushed(path) or is_included(path))]:
        why = f"It changes CI or hooks ({listed(held)}), and pushing that may run it with the repository's secrets."
        raise HeldBack([], f"{why} Read it, then name each path with --allow.")
