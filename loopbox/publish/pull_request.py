"""The pull request of a pushed branch. What people have written there stays: a title, and all around the report."""

from loopbox.base.text import one_line
from loopbox.forges.api import ForgeError
from loopbox.forges.base import Description, Pull
from loopbox.record.published import Publication
from loopbox.report.history import read_history
from loopbox.report.markdown import run_markdown

from .context import Context
from .plan import Plan, digest_of, run_of
from .target import OnForge

_BEGIN, _END = "<!-- loopbox report -->", "<!-- end of loopbox report -->"


def open_or_update(context: Context, planned: Plan, on_forge: OnForge) -> Publication:
    record, forge, path = planned.record, on_forge.forge, on_forge.repository.path
    title, report = planned.title, _report(context, planned)
    digests = {"titled": digest_of(title), "described": digest_of(title, report, record.base)}
    if not (pull := on_forge.pull):
        pull = _open(on_forge, record, Description(title, report, context.options.draft))
    elif digests["described"] != record.described:
        pull = forge.pull(path, pull.number)
        new_title = "" if digests["titled"] == record.titled else title
        forge.rewrite(path, pull, record.base, Description(new_title, _with_report(pull.body, report)))
    return _add_labels_and_reviewers(context, on_forge, context.save_pull(record, pull, **digests), pull)


def _report(context: Context, planned: Plan) -> str:
    evidence, made_in = planned.run_named(context, planned.record.report), run_of(planned.work)
    assert evidence
    markdown = run_markdown(read_history(evidence), None if made_in.path == evidence.path else read_history(made_in))
    return f"{_BEGIN}\n{markdown}\n{_END}"


def _with_report(body: str, report: str) -> str:
    before, after = body.partition(_BEGIN)[0], body.rpartition(_END)[2] if _END in body else ""
    return "\n\n".join(filter(None, [before.strip(), report, after.strip()]))


def _open(on_forge: OnForge, record: Publication, text: Description) -> Pull:
    forge, repository, head = on_forge.forge, on_forge.repository, on_forge.head
    assert head
    try:
        return forge.open_pull(repository, head, record.branch, record.base, text)
    except ForgeError:  # It may be there all the same, from this request or from a publish that was killed.
        if pull := forge.find_pull(repository, head, record.branch):
            return pull
        raise


def _add_labels_and_reviewers(context: Context, on_forge: OnForge, record: Publication, pull: Pull) -> Publication:
    labels, reviewers = context.options.labels, context.options.reviewers
    if (digest := digest_of(labels, reviewers)) != record.added:
        try:
            on_forge.forge.add_to(on_forge.repository.path, pull, labels, reviewers)
        except ForgeError as error:
            if not (on_forge.uses_fork and error.status in (403, 404, 422)):
                raise
            context.say(f"{one_line(record.job)}: an outsider may not set these labels or reviewers. {error}")
    return context.save(record, added=digest)
