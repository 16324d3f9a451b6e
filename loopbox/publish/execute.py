"""Doing what a plan says. Whatever goes wrong with one job is its own problem, and the others go on."""

from dataclasses import replace
from typing import TYPE_CHECKING

from loopbox.agent.stops import INFRASTRUCTURE
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import one_line
from loopbox.base.urls import without_login
from loopbox.record.published import Publication
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder

from .commits import sealed, write_commit
from .context import Context
from .holds import publishable
from .plan import Blocked, Plan, onto, plan, run_of
from .remote import BranchMoved, branches_at, push
from .target import Target

if TYPE_CHECKING:
    from .new_base import NewBase

_FORKING_SECONDS = 300


def execute(context: Context, planned: Plan | Blocked) -> Publication:
    try:
        try:
            return _execute(context, planned)
        except BranchMoved:  # Perhaps by the push of a publish that was killed.
            assert isinstance(planned, Plan)
            return _execute(context, plan(context, context.latest(planned.record), run_of(planned.original)))
    except (LoopboxError, OSError) as error:
        return context.save(context.latest(planned.record), problem=one_line(str(error), 1000))


def _execute(context: Context, planned: Plan | Blocked) -> Publication:
    if isinstance(planned, Blocked):
        raise InputError(planned.why)
    planned = replace(planned, record=context.save(planned.record, problem=None))
    if planned.step == "nothing":
        pull = planned.target.pull
        return context.save_pull(planned.record, pull) if pull else context.save(planned.record, state="merged")
    if planned.step != "describe":
        planned, evidence = _checked(context, planned)
        planned = replace(planned, target=_with_fork(context, planned.target, planned.record.branch))
        planned = replace(planned, record=_push(context, planned, evidence))
    if not planned.target.on_forge:
        return context.save(planned.record, state=planned.record.state if planned.record.number else "pushed")
    from .pull_request import open_or_update  # A plain push needs no HTTP.

    return open_or_update(context, planned, planned.target.on_forge)


def _checked(context: Context, planned: Plan) -> tuple[Plan, str]:
    """A plan whose tree may be pushed, and the name of the run that is the evidence for that tree."""
    if planned.step == "push":
        return planned, run_of(planned.work).path.name
    if not (merged := planned.merged):
        return _repaired(context, planned, planned.why)
    record = planned.record
    if earlier := context.finished_run(record.checked.get(merged.tree)):
        return planned, earlier.path.name
    context.say(f"{one_line(record.job)}: checking it again, on {record.base} as it is now")
    receipt = _new_base(context, planned).check(merged.patch(planned.folder, context.deadline), record.base)
    if receipt.succeeded:
        return replace(planned, record=context.save(record, checked={merged.tree: receipt.id})), receipt.id
    why = f"On {record.base} as it is now, {_shortfall(receipt)}."
    if receipt.stopped_because in INFRASTRUCTURE or not context.options.repair:
        raise InputError(f"{why} See `loopbox show {receipt.dir}`, or add --repair.")
    return _repaired(context, planned, why)


def _repaired(context: Context, planned: Plan, why: str) -> tuple[Plan, str]:
    assert planned.base
    context.say(f"{one_line(planned.record.job)}: {why} It goes back to the agent.")
    receipt = _new_base(context, planned).repair(why)
    if not (receipt.dir and receipt.files_changed) or receipt.exit_status:
        raise InputError(f"{why} After the repair, {_shortfall(receipt)}. See `loopbox show {receipt.dir}`.")
    record = context.save(planned.record, repaired={planned.patch_digest: receipt.id})
    work = publishable(RunFolder(receipt.dir), context.options)
    planned = onto(context, replace(planned, record=record, work=work), planned.base)
    if planned.step != "push":
        raise InputError("The repaired patch is not what a commit would hold. Publish again, to have that checked.")
    return planned, receipt.id


def _new_base(context: Context, planned: Plan) -> "NewBase":
    from .new_base import NewBase  # An unmoved base needs no box.

    assert planned.base
    return NewBase(context, run_of(planned.work), planned.target.url, planned.base.commit)


def _shortfall(receipt: Receipt) -> str:
    if receipt.verdict == "failed":
        return f"it fails {one_line(', '.join(receipt.checks.residual_failing), 200)}"
    return f"it is {receipt.verdict} ({one_line(receipt.refusal or receipt.stopped_because, 300)})"


def _with_fork(context: Context, target: Target, branch: str) -> Target:
    """Make the user's fork, if one is needed, and wait until git can read it."""
    if target.push_url or not (on_forge := target.on_forge):
        return target
    on_forge = replace(on_forge, head=on_forge.forge.make_fork(on_forge.repository))
    url, patience = on_forge.head_url(like=target.url), Deadline(_FORKING_SECONDS)
    while True:
        try:
            if branches_at(url, [branch], context.deadline).tips or patience.over:
                return replace(target, push_url=url, on_forge=on_forge)
        except InputError:
            if patience.over:
                raise
        context.deadline.sleep(1)


def _push(context: Context, planned: Plan, evidence: str) -> Publication:
    merged, record, target, on_forge = planned.merged, planned.record, planned.target, planned.target.on_forge
    assert merged
    assert target.push_url
    if target.tip and planned.old_commit.endswith(b"\n\n" + sealed(merged, planned.message)):
        commit = target.tip
    else:
        # The question, or the checks, may have taken long.
        if record.number and on_forge and on_forge.forge.pull(on_forge.repository.path, record.number).state != "open":
            raise BranchMoved("Its pull request was closed or merged meanwhile.")
        commit = write_commit(merged, planned.message, target.checkout, context.deadline)
        push(merged.base.git, target.push_url, commit, record.branch, target.tip, context.deadline)
    return context.save(
        record,
        state="pushed" if record.state == "unpublished" else record.state,
        commit=commit,
        made_of=planned.made_of(merged.base.commit),
        patch=planned.patch_digest,
        pushed_to=without_login(target.push_url),
        report=evidence,
        conflicts=None,
        ci=None,
    )
