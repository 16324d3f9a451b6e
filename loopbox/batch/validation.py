"""Finding what is wrong with a batch before anything is started or spent. What jobs share is looked at once."""

import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from loopbox.agent.models.endpoint import check_endpoint
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import count, one_line
from loopbox.checks.spec import load_checks
from loopbox.record.events import Inputs
from loopbox.runner.inputs import endpoint_of, read_inputs
from loopbox.settings.job import Job
from loopbox.workspaces.source import Source, check_source, is_url

from .read.jobs import JobList, Listed, Problems
from .rules import BatchRules

_JUDGED_APART = frozenset(
    {"task", "repo", "ref", "check", "image", "env", "setup", "build", "max_turns", "max_seconds"}
)
"""What often differs from job to job, and has no bearing on whether the other settings and their files are sound."""
_ENDPOINT = ("model", "extra_body", "prices")
_MOST_REMEMBERED = 10_000
_WIDER: dict[str, Callable[[object], bool]] = {
    "network": lambda value: value == "open",
    "allow_host": bool,
    "include": bool,
    "engine": lambda value: value != "docker",
    "runtime": bool,
    "setup": bool,
    "image": lambda value: os.path.isabs(str(value)),
}
_SENT_ALONG = ("instructions", "checks_file", "plan")


@dataclass
class Findings:
    warnings: list[str] = field(default_factory=list)
    engines: set[Literal["docker", "bubblewrap"]] = field(default_factory=set)


def inputs_of(job: Job, rules: BatchRules) -> Inputs:
    """Keys and secrets are looked for where the job runs, which on a cluster is not here."""
    job = job.model_copy(update={"secret": ()}) if rules.ray else job
    return read_inputs(job, own_model=True, look_at_source=False)


def validate(jobs: JobList, rules: BatchRules, out: Path | None, deadline: Deadline, *, dry: bool = False) -> Findings:
    """In a dry run, what is wrong with the endpoint is only a warning: a list can be read without a key."""
    problems, findings, seen = Problems(jobs.name), Findings(list(_widenings(jobs))), set[Hashable]()

    def first_time(*key: Hashable) -> bool:
        if len(seen) > _MOST_REMEMBERED:
            seen.clear()
        known = key in seen
        seen.add(key)
        return not known

    for listed in jobs.listed:
        deadline.check()
        try:
            job = jobs.job(listed)
            if not job.task.strip():
                raise InputError("the job has no `task`. Give it one, or give all jobs one with --task.")
            own = [item for item in listed.own.items() if item[0] not in _JUDGED_APART]
            if first_time("settings", bool(job.check), repr(own)):
                findings.engines.add(job.engine)
                _check_settings(job, rules)
            elif "check" in listed.own:
                load_checks(job.check, None)
            if job.image and os.path.isabs(job.image):
                _check_dockerfile(job.image, rules)
            if not job.repo_in_image and first_time("source", job.repo, job.ref, job.include):
                _check_source(job, out)
            scripted = job.plan is not None or bool(job.generate)
            if not rules.ray and first_time("model", scripted, repr([listed.own.get(name) for name in _ENDPOINT])):
                _check_models(job, rules, scripted, findings.warnings if dry else None)
        except InputError as error:
            problems.add(listed.number, listed.line, error)
    problems.raise_any()
    return findings


def _check_settings(job: Job, rules: BatchRules) -> None:
    inputs_of(job, rules)
    if rules.ray and (job.hooks or job.on_green):
        raise InputError("hooks and --on-green run on this machine, and with --ray the jobs do not. Leave them out.")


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


def _check_models(job: Job, rules: BatchRules, scripted: bool, warnings: list[str] | None) -> None:
    try:
        if not scripted:
            check_endpoint(endpoint_of(job))
        if rules.escalate:
            check_endpoint(endpoint_of(rules.escalated(job)))
    except InputError as error:
        if warnings is None:
            raise
        if len(warnings) < 20 and str(error) not in warnings:
            warnings.append(str(error))


def _widenings(jobs: JobList) -> Iterator[str]:
    """A file may be someone else's, so say where it gives jobs more than a box's defaults or its own folder."""
    inside = os.path.join(jobs.folder, "")
    found: dict[str, list[Listed | None]] = {}
    for listed, options in [(None, jobs.defaults), *((one, one.own) for one in jobs.listed)] if jobs.file else []:
        for name, value in options.items():
            outside = name in _SENT_ALONG and isinstance(value, str) and not value.startswith(inside)
            if outside or (name in _WIDER and _WIDER[name](value)):
                found.setdefault(name, []).append(listed)
    for name, users in found.items():
        first = users[0]
        value = one_line(str((first.own if first else jobs.defaults)[name]), 300)
        who = f"{count(len(users), 'job')}, such as {one_line(first.id, 40)}" if first else "all jobs"
        yield f"The file sets `{name}` for {who}: {value}"
