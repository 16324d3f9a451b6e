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
from loopbox.workspaces.patch import Patch

from .commits import sealed, write_commit
from .context import Context
from .holds import publishable
from .plan import Plan, digest_of, onto, plan
from .remote import Overtaken, branches_at, push
from .target import OnForge, Target

if TYPE_CHECKING:
    from loopbox.forges.base import Pull

    from .again import NewBase

_FORKING_SECONDS = 300
_BEGIN, _END = "<!-- loopbox report -->", "<!-- end of loopbox report -->"


def carry_out(context: Context, planned: Plan) -> Publication:
    try:
        try:
            return _carry_out(context, planned)
        except Overtaken:  # Perhaps by the push of a publish that was killed.
            return _carry_out(context, plan(context, context.latest(planned.record), planned.job_run))
    except (LoopboxError, OSError) as error:
        return context.note(context.latest(planned.record), problem=one_line(str(error), 1000))


def _carry_out(context: Context, planned: Plan) -> Publication:
    target = planned.target
    if planned.step == "blocked" or not target:
        raise InputError(planned.why)
    record = context.note(planned.record, problem=None)
    if planned.step == "nothing":
        pull = target.on_forge and target.on_forge.pull
        return context.note(record, **(_of_pull(pull) if pull else {"state": "merged"}))
    if planned.step != "describe":
        planned, report = _vouched_for(context, replace(planned, record=record))
        target = _with_fork(context, target, record.branch)
        record = _push(context, planned, target, report)
    if not target.on_forge:
        return context.note(record, state=record.state if record.number else "pushed")
    return _describe(context, replace(planned, record=record), target.on_forge)


def _vouched_for(context: Context, planned: Plan) -> tuple[Plan, str]:
    """With a tree that may be pushed, and the name of the folder of the run that says so."""
    assert planned.work
    if planned.step == "push":
        return planned, planned.work.baseline.parent.name
    why = planned.why
    if merged := planned.merged:
        if known := planned.run_named(context, planned.record.checked.get(merged.tree)):
            return planned, known.path.name
        assert planned.work.ledger.origin
        context.say(f"{one_line(planned.record.job)}: checking it again, on {planned.record.base} as it is now")
        patch = merged.patch(planned.work.ledger.origin.prefix, context.deadline)
        receipt = _new_base(context, planned).check(patch, planned.record.base)
        if receipt.succeeded:
            return replace(planned, record=context.note(planned.record, checked={merged.tree: receipt.id})), receipt.id
        why = f"On {planned.record.base} as it is now, {_shortfall(receipt)}."
        if receipt.stopped_because in INFRASTRUCTURE or not context.wishes.repair:
            raise InputError(f"{why} See `loopbox show {receipt.dir}`, or add --repair.")
    return _repaired(context, planned, why)


def _repaired(context: Context, planned: Plan, why: str) -> tuple[Plan, str]:
    assert planned.job_run
    assert planned.base
    context.say(f"{one_line(planned.record.job)}: {why} It goes back to the agent.")
    receipt = _new_base(context, planned).repair(why)
    if not (receipt.dir and receipt.files_changed) or receipt.exit_status:
        raise InputError(f"{why} After the repair, {_shortfall(receipt)}. See `loopbox show {receipt.dir}`.")
    record = context.note(planned.record, repaired={Patch(planned.job_run.patch()).digest: receipt.id})
    work = publishable(RunFolder(receipt.dir), context.wishes)
    planned = onto(context, replace(planned, record=record, work=work), planned.base)
    if planned.step != "push":
        raise InputError("The repaired patch is not what a commit would hold. Publish again, to have that checked.")
    return planned, receipt.id


def _new_base(context: Context, planned: Plan) -> "NewBase":
    from .again import NewBase  # An unmoved base needs no box.

    assert planned.work
    assert planned.target
    assert planned.base
    return NewBase(context, RunFolder(planned.work.baseline.parent), planned.target.url, planned.base.commit)


def _shortfall(receipt: Receipt) -> str:
    if receipt.verdict == "failed":
        return f"it fails {one_line(', '.join(receipt.checks.residual_failing), 200)}"
    return f"it is {receipt.verdict} ({one_line(receipt.refusal or receipt.stopped_because, 300)})"


def _with_fork(context: Context, target: Target, branch: str) -> Target:
    if target.push_url or not (on_forge := target.on_forge):
        return target
    on_forge = replace(on_forge, head=on_forge.forge.make_fork(on_forge.repository))
    url, patience = on_forge.address(target.url), Deadline(_FORKING_SECONDS)
    while True:
        try:
            if branches_at(url, [branch], context.deadline).tips or patience.over:
                return replace(target, push_url=url, on_forge=on_forge)
        except InputError:
            if patience.over:
                raise
        context.deadline.sleep(1)


def _push(context: Context, planned: Plan, target: Target, report: str) -> Publication:
    merged, message, record = planned.merged, planned.message, planned.record
    assert merged
    assert target.push_url
    assert planned.job_run
    is_there = planned.old.endswith(b"\n\n" + sealed(merged, message))
    commit = target.tip if is_there and target.tip else write_commit(merged, message, target.settings, context.deadline)
    if not is_there:
        if record.number and target.on_forge:  # A question, or the checks, may have taken long.
            on_forge = target.on_forge
            if on_forge.forge.pull(on_forge.repository.path, record.number).state != "open":
                raise Overtaken("Its pull request was closed or merged meanwhile.")
        push(merged.base.git, target.push_url, commit, record.branch, target.tip, context.deadline)
    return context.note(
        record,
        state="pushed" if record.state == "unpublished" else record.state,
        commit=commit,
        made_of=planned.made_of(merged.base.commit),
        patch=Patch(planned.job_run.patch()).digest,
        pushed_to=without_login(target.push_url),
        report=report,
        conflicts=None,
        ci=None,
    )


def _describe(context: Context, planned: Plan, on_forge: OnForge) -> Publication:
    from loopbox.forges.api import ForgeError
    from loopbox.forges.base import Description
    from loopbox.report.history import read_history
    from loopbox.report.markdown import run_markdown

    record, wishes, forge, repository = planned.record, context.wishes, on_forge.forge, on_forge.repository
    report, pull, head = planned.run_named(context, record.report), on_forge.pull, on_forge.head
    assert report
    assert head
    assert planned.work
    made_in = RunFolder(planned.work.baseline.parent)
    markdown = run_markdown(read_history(report), None if made_in.path == report.path else read_history(made_in))
    body = f"{_BEGIN}\n{markdown}\n{_END}"
    text = Description(planned.title, body, wishes.draft, wishes.labels, wishes.reviewers)
    words = digest_of(text.title, text.body, record.base)
    if not pull:
        try:
            pull = forge.open_pull(repository, head, record.branch, record.base, text)
        except ForgeError:  # It may be there all the same, from this request or from one of a publish that was killed.
            if not (pull := forge.find_pull(repository, head, record.branch)):
                raise
    elif words != record.described:
        # What people have written since stays: another title, and all around the report.
        pull = forge.pull(repository.path, pull.number)
        before, after = pull.body.partition(_BEGIN)[0], pull.body.rpartition(_END)[2] * (_END in pull.body)
        title = text.title * (digest_of(text.title) != record.titled)
        kept = replace(text, title=title, body="\n\n".join(filter(None, [before.strip(), body, after.strip()])))
        forge.rewrite(repository.path, pull, record.base, kept)
    record = context.note(record, **_of_pull(pull), described=words, titled=digest_of(text.title))
    if (extras := digest_of(text.labels, text.reviewers)) != record.added:
        try:
            forge.add_to(repository.path, pull, text)
        except ForgeError as error:
            if not (on_forge.forks and error.status in (403, 404, 422)):
                raise
            context.say(f"{one_line(record.job)}: an outsider may not set these labels or reviewers. {error}")
    return context.note(record, added=extras)


def _of_pull(pull: "Pull") -> dict[str, object]:
    return {"state": pull.state, "number": pull.number, "url": pull.url}
