"""Reading a job's files, and finding what is wrong with a job before anything is started or spent."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from loopbox.agent.models import endpoint
from loopbox.agent.plan import Planned, parse_plan
from loopbox.base.config_file import ConfigFile
from loopbox.base.errors import InputError
from loopbox.checks.globs import check_globs
from loopbox.checks.spec import Check, hidden_paths, load_checks
from loopbox.images.ecosystems import caches
from loopbox.record.events import Inputs, Kind, Started
from loopbox.settings import documents
from loopbox.settings.job import Job, having
from loopbox.settings.mcp import read_servers
from loopbox.settings.traits import Trait
from loopbox.settings.values import split_mount
from loopbox.workspaces.source import Source, check_source

from .mounts import require_mountable
from .secrets import secret_values


def read_inputs(job: Job, kind: Kind = "run", own_model: bool = False, *, look_at_source: bool = True) -> Inputs:
    if kind == "run" and not job.task.strip():
        raise InputError('The task is empty. Say what to do, as in: loopbox run "Fix the failing test" --auto')
    inputs = Inputs(_checks(job), _plan(job), _instructions(job))
    if look_at_source and not job.repo_in_image:
        check_source(source_of(job, inputs))
    for source, _ in map(split_mount, job.mount):
        require_mountable(source)
    _check_settings(job, inputs, needs_model=kind in ("run", "chat") and not own_model)
    return inputs


def reread_inputs(job: Job, started: Started, changed: Collection[str], own_model: bool = False) -> Inputs:
    """For a resumed run: the plan is read again if it was named again."""
    inputs = started.inputs
    if "plan" in changed or job.plan is None:
        inputs = replace(inputs, plan=_plan(job))
    _check_settings(job, inputs, needs_model=not own_model)
    return inputs


def source_of(job: Job, inputs: Inputs, exclude: tuple[Path, ...] = ()) -> Source:
    exclude = (*hidden_paths(inputs.checks, job.checks_file), *exclude)
    return Source(
        job.repo,
        job.ref,
        job.include,
        exclude,
        job.max_files,
        job.max_source_size,
        config_files=(*job.config_files, *([ConfigFile(job.mcp_config, "maybe")] if job.mcp_config else [])),
        caches=caches(),
        prefix=job.folder,
    )


def endpoint_of(job: Job) -> endpoint.Endpoint:
    return endpoint.Endpoint(
        model=job.model,
        base_url=job.base_url,
        tool_format=job.tool_format,
        effort=job.effort,
        max_output_tokens=job.max_output_tokens,
        context_window=job.context_window,
        prices=endpoint.Rates(**job.prices.model_dump()) if job.prices else None,
        extra_body=job.extra_body,
        extra_headers=job.extra_headers,
        needs_price=job.max_cost is not None,
    )


def _check_settings(job: Job, inputs: Inputs, *, needs_model: bool) -> None:
    secret_values(job.secret)
    if job.allow_host:
        from loopbox.sandbox.egress.rules import parse_rule

        for rule in job.allow_host:
            parse_rule(rule)
    if job.toolchain:
        from loopbox.images.toolchains import parse_toolchains

        parse_toolchains(job.toolchain)
    if job.mcp_config and needs_model:
        read_servers(job.mcp_config)
    check_globs("protect", job.protect)
    check_globs("unprotect", job.unprotect)
    for name in having(Trait.NEEDS_CHECKS):
        if getattr(job, name) and not inputs.checks:
            raise InputError(f"--{name.replace('_', '-')} needs checks. Add --auto, --check or --checks-file.")
    if needs_model and inputs.plan is None and not job.generate:
        endpoint.check_endpoint(endpoint_of(job))


def _checks(job: Job) -> tuple[Check, ...]:
    return load_checks(job.check, job.checks_file, job.check_timeout)


def _plan(job: Job) -> tuple[Planned, ...] | None:
    if isinstance(job.plan, Path):
        return parse_plan(documents.load(job.plan, "plan"), f"The plan {job.plan}")
    return None if job.plan is None else parse_plan(job.plan)


def _instructions(job: Job) -> str:
    if job.instructions is None:
        return ""
    limit = job.max_task_size
    return documents.read_text(
        job.instructions, "instructions file", max_bytes=limit, setting="--max-task-size"
    ).strip()
