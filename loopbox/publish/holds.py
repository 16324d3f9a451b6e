"""Which patches may be published. There is no --force: `--allow` lifts a hold for one path at a time."""

from loopbox.checks.globs import Globs
from loopbox.checks.review import runs_when_pushed
from loopbox.ops.apply import Delivery
from loopbox.ops.handover import HeldBack, Hold, holds_on
from loopbox.record.receipt import UNCOMMITTED
from loopbox.record.store import RunFolder
from loopbox.workspaces.patch import listed

from .commits import Merged
from .context import Context, PublishOptions
from .private_text import quoted_files

_PIPELINES = ("*.gitlab-ci.yml", ".gitlab/*.yml", "ci/*.yml", "*azure-pipelines*.yml")


def publishable(run: RunFolder, options: PublishOptions) -> Delivery:
    work = Delivery.of(run, force=True)
    ledger = work.ledger
    if holds := holds_on(ledger, work.patch, in_batch=True):
        raise HeldBack(holds, "Only a patch that passed is published.")
    if not (work.patch and ledger.origin):
        raise HeldBack([], "The run changed nothing, so there is nothing to publish.")
    if ledger.verdict != "passed" and not options.allow_unchecked:
        raise HeldBack([Hold("unchecked", "The run had no checks.")], "To publish it anyway, add --allow-unchecked.")
    if ledger.started.judged == UNCOMMITTED or ledger.started.job.get("repo_in_image"):
        raise HeldBack([], "Its patch is your uncommitted work, or is for an image. Commit and push that with git.")
    return work


def require_no_ci_change(context: Context, merged: Merged) -> None:
    allowed = _allowed(context.options)

    def is_included(path: str) -> bool:
        """GitLab and Azure take a pipeline's steps from any file that they name."""
        looking = ("--no-literal-pathspecs", "grep", "-l", "-F", "-e", path, merged.base.commit, "--", *_PIPELINES)
        return path.endswith((".yml", ".yaml")) and bool(merged.base.git.line(*looking, deadline=context.deadline))

    if held := [path for path in merged.paths if path not in allowed and (runs_when_pushed(path) or is_included(path))]:
        why = f"It changes CI or hooks ({listed(held)}), and pushing that may run it with the repository's secrets."
        raise HeldBack([], f"{why} Read it, then name each path with --allow.")


def require_no_private_text(context: Context, original: Delivery, merged: Merged, summary: str) -> None:
    """`original` is the job's own run. A repair is held to its source too, since its agent is shown the first patch."""
    allowed = _allowed(context.options)
    if held := [path for path in quoted_files(original, merged, summary, context.deadline) if path not in allowed]:
        why = f"It has text from {listed(held)}, which the remote does not have as it is here."
        raise HeldBack([], f"{why} Push that first, or read the patch and name each path with --allow.")


def _allowed(options: PublishOptions) -> Globs:
    return Globs(f"/{name.removeprefix('./').lstrip('/')}" for name in options.allow)
