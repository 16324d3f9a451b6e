"""Finding what is wrong with a batch before anything is started or spent. What jobs share is looked at once."""

import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from loopbox.agent.models.endpoint import check_endpoint, check_price
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.record.events import Inputs
from loopbox.report.results import no_such_job
from loopbox.runner.inputs import endpoint_of, read_inputs
from loopbox.settings.job import Job, having
from loopbox.settings.traits import Trait
from loopbox.workspaces.source import Source, check_branch, check_source, is_url

from .consent import review_file
from .read.jobs import JobList, ListedJob, Problems
from .rules import BatchRules

_OF_THE_PROJECT = frozenset({"task", *having(Trait.PROJECT)})
"""These differ from job to job, and have no bearing on whether the other settings and their files are sound."""
_OF_THE_ENDPOINT = having(Trait.ENDPOINT)
_MOST_REMEMBERED = 10_000
_MOST_WARNINGS = 40


@dataclass
class Validation:
    warnings: list[str] = field(default_factory=list)
    engines: set[Literal["docker", "bubblewrap"]] = field(default_factory=set)


def inputs_of(job: Job, rules: BatchRules) -> Inputs:
    """Keys and secrets are looked for where the job runs, which on a cluster is not here."""
    job = job.model_copy(update={"secret": ()}) if rules.ray else job
    return read_inputs(job, "verify" if job.proposal else "run", own_model=True, look_at_source=False)


def validate(
    jobs: JobList, rules: BatchRules, out: Path | None, deadline: Deadline, *, dry: bool = False
) -> Validation:
    """In a dry run, what is wrong with the endpoint is only a warning: a list can be read without a key."""
    found = Validation([*_comments(jobs), *review_file(jobs, deadline, trust=rules.trust)])
    problems, seen = Problems(jobs.name), set[Hashable]()

    def first_time(*key: Hashable) -> bool:
        if len(seen) > _MOST_REMEMBERED:
            seen.clear()
        known = key in seen
        seen.add(key)
        return not known

    def check(listed: ListedJob) -> None:
        job = jobs.job(listed)
        _check_subject(job)
        if first_time("settings", repr([item for item in listed.own.items() if item[0] not in _OF_THE_PROJECT])):
            found.engines.add(job.engine)
            _check_settings(job, rules)
        if job.image and os.path.isabs(job.image):
            _check_dockerfile(job.image, rules)
        if not job.repo_in_image and first_time("source", job.repo, job.ref, job.include):
            _check_source(job, out)
        endpoint = repr([listed.own.get(name) for name in _OF_THE_ENDPOINT])
        if first_time("model", _scripted(job), bool(job.proposal), rules.cost_cap(job), endpoint):
            for error in _endpoint_errors(job, rules, jobs):
                _raise_or_warn(error, found.warnings, rules, dry=dry)

    for listed in _chosen(jobs, rules):
        deadline.check()
        try:
            check(listed)
        except InputError as error:
            problems.add(listed.number, listed.line, error)
    problems.raise_any()
    return found


def _comments(jobs: JobList) -> Iterator[str]:
    if lines := jobs.passed_over:
        where = f"line {lines[0]}" + f" and {len(lines) - 1:,} more" * (len(lines) > 1)
        yield f"{jobs.name}, {where}: a row that starts with # is a comment. To run it, put its first cell in quotes."


def _check_settings(job: Job, rules: BatchRules) -> None:
    inputs_of(job, rules)
    if rules.ray and (job.hooks or job.on_green or job.mcp_config):
        raise InputError(
            "hooks and --on-green run on this machine, as does --mcp-config, and with --ray the jobs do not. "
            "Leave them out."
        )


def _chosen(jobs: JobList, rules: BatchRules) -> list[ListedJob]:
    ids = [listed.id for listed in jobs.listed]
    if unknown := sorted(set(rules.only).difference(ids)):
        raise no_such_job(unknown[0], ids, f"{jobs.name} has no job")
    return [listed for listed in jobs.listed if rules.takes(listed.id)]


def _check_subject(job: Job) -> None:
    if not (proposal := job.proposal):
        if not job.task.strip():
            raise InputError("the job has no `task`. Give it one, or give all jobs one with --task.")
        return
    if not (job.check or job.checks_file):
        raise InputError("there is nothing to verify it with. Add --auto, --check or --checks-file.")
    if proposal.ref:
        check_branch(Source(job.repo), proposal.ref)
    elif not os.path.isfile(proposal.patch or ""):
        raise InputError(f"there is no patch {one_line(str(proposal.patch), 300)}. Check the path.")


def _check_dockerfile(path: str, rules: BatchRules) -> None:
    if rules.ray:
        raise InputError("a Dockerfile does not travel with --ray. Push its image, and give that as `image`.")
    if not (os.path.isfile(path) or os.path.isfile(os.path.join(path, "Dockerfile"))):
        raise InputError(f"There is no Dockerfile at {one_line(path, 300)}. Check `image`.")


def _check_source(job: Job, out: Path | None) -> None:
    if job.ref or is_url(job.repo) or not os.path.isdir(job.repo):
        check_source(Source(job.repo, job.ref, job.include))
    if out and job.repo == os.path.abspath(out):
        raise InputError("its repository is the --out folder, and a source is only read. Give --out another.")


def _scripted(job: Job) -> bool:
    return job.plan is not None or bool(job.generate or job.proposal)


def _endpoint_errors(job: Job, rules: BatchRules, jobs: JobList) -> Iterator[InputError]:
    """For each model that the job may ask."""
    stronger = [rules.escalated(job)] if rules.escalate and not job.proposal else []
    for asking in stronger if _scripted(job) else [job, *stronger]:
        try:
            check_endpoint(endpoint_of(asking))
            if cap := rules.cost_cap(job):
                check_price(endpoint_of(asking), cap)
        except InputError as error:
            prices_cannot_help = asking is not job or jobs.leaves_users_server(job.model)
            yield _no_price(asking, rules) if error.setting == "prices" and prices_cannot_help else error


def _no_price(job: Job, rules: BatchRules) -> InputError:
    return InputError(
        f"{rules.cost_cap(job)} needs the price of {one_line(job.model or '')}, which is not known. Choose a model "
        "whose price is, or limit the runs with --token-budget instead. `prices` in a config file hold for it only "
        "at the server of your --model, and for --escalate only if they are above 0.",
        setting="prices",
    )


def _raise_or_warn(error: InputError, warnings: list[str], rules: BatchRules, *, dry: bool) -> None:
    """A price is the same everywhere. A key may be missing in a dry run, and on a cluster only the nodes have one."""
    if error.setting == "prices" or not (dry or rules.ray):
        raise error
    if not rules.ray and len(warnings) < _MOST_WARNINGS and str(error) not in warnings:
        warnings.append(str(error))
