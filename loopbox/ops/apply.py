"""Handing a run's patch over to the user's repository."""

from pathlib import Path

from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import one_line
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.workspaces.patch.apply import apply_patch, commit_patch


class NotVerified(LoopboxError):
    exit_status = 1


def deliver(
    folder: RunFolder, *, repo: Path | None = None, branch: str | None = None, force: bool = False
) -> Path | None:
    """Apply the patch, or commit it to a new branch. Returns where, or None if the patch is empty."""
    folder.require_ended()
    receipt, data = folder.receipt(), folder.patch()
    if receipt.verdict == "failed" and not force:
        failing = one_line(", ".join(receipt.checks.residual_failing), 200)
        raise NotVerified(f"The run's verdict is failed ({failing}). Read its diff; to apply it anyway, add --force.")
    if not data:
        return None
    origin = folder.ledger().origin
    if repo is None:
        if origin is None or origin.root is None or not Path(origin.location).is_dir():
            raise InputError(
                "The run's source is not a folder on this machine, or has moved. Name a checkout of it with --repo."
            )
        repo = Path(origin.location)
    if branch is None:
        apply_patch(data, repo)
    else:
        commit_patch(data, repo, branch, _message(receipt), base=origin.commit if origin else None)
    return repo


def _message(receipt: Receipt) -> str:
    subject = one_line(receipt.task.strip().partition("\n")[0], 72) or "Apply a verified patch"
    checks = "".join(f"\n- {one_line(c.id)}: {'passed' if c.passed else 'failed'}" for c in receipt.checks.after)
    return f"{subject}\n\nloopbox run {receipt.id}, verdict {receipt.verdict}.{checks}\n"
