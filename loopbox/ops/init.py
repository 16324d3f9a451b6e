"""Prove a repository's set-up and checks on its baseline, and remember them."""

import os
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from loopbox.base import folders
from loopbox.base.errors import InputError
from loopbox.checks.results import CheckResult, Judgement
from loopbox.runner.prepare import unrecorded
from loopbox.runner.run import Caller
from loopbox.settings.config import Options, load_job, normalised
from loopbox.settings.job import AUTO, SETTINGS, Job
from loopbox.settings.remembered import place_for
from loopbox.settings.sources import read_config
from loopbox.settings.stored import storable
from loopbox.settings.traits import Trait

_ONE_TIME = ("repo", "ref", "auto")
_HEADING = "# Written by `loopbox init`. Any setting of `loopbox run` may go here.\n"


@dataclass(frozen=True)
class Initialised:
    before: Judgement
    unproven: CheckResult | None
    """A check that got to run no test. Nothing is remembered then."""
    file: Path


def initialise(flags: Options, config: Path | None, share: Path | None, caller: Caller) -> Initialised:
    """What is remembered already stays, unless `flags` or `config` give it anew."""
    if share and os.path.lexists(share):
        raise InputError(f"{share} exists. Remove it, or give --write another name.")
    if share and not share.absolute().parent.is_dir():
        raise InputError(f"There is no folder {share.parent}. Make it, or give --write another name.")
    if share and share.suffix != ".toml":
        raise InputError("--write makes a TOML file. Give it a name that ends in .toml.")
    job = load_job(flags, config)
    defaults = {"setup": job.setup or (AUTO,), "check": job.check or (() if job.checks_file else (AUTO,))}
    job = job.model_copy(update=defaults)
    # Past the failures, so that all of them are seen.
    with unrecorded(job.model_copy(update={"accept": ("old-failures",)}), caller) as (run, stage):
        before = stage.finish.before(stage.deadline)
        stage.require_runnable(before)
        found = run.ledger.found_checks
    file = place_for(job.repo)
    if unproven := next(filter(_ran_nothing, before.results), None):
        return Initialised(before, unproven, file)
    checks = dict.fromkeys(one for command in job.check for one in (found if command == AUTO else [command]))
    given = {**(read_config(file) if file.exists() else {}), **(read_config(config) if config else {})}
    names = {*given, *normalised(flags, Path.cwd()), *defaults}.difference(_ONE_TIME)
    kept = _kept(job.model_copy(update={"check": tuple(checks)}), names, given)
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    folders.write_whole(file, (_HEADING + tomli_w.dumps(kept)).encode(errors="replace"))
    if share:
        share.write_text(_HEADING + tomli_w.dumps(_shareable(kept, share.absolute().parent)), "utf-8", "replace")
    return Initialised(before, None, file)


def _ran_nothing(result: CheckResult) -> bool:
    if result.tests:
        return not (result.tests.total("passed") or result.tests.total("failed"))
    return not result.passed and result.causes != ("exit_code",)


def _kept(job: Job, names: set[str], given: Options) -> Options:
    """What a run may not store, such as a key, stays as the user's own file had it."""
    values = job.model_dump(mode="json", exclude_none=True) | {
        name: given[name] for name in given.keys() - storable(job).keys()
    }
    return {name: values[name] for name in SETTINGS if name in names and values.get(name) not in (None, [])}


def _shareable(kept: Options, folder: Path) -> Options:
    """Only what describes the project, with paths from the file's own folder."""
    personal = Trait.HOST | Trait.ENDPOINT | Trait.ENGINE
    return {
        name: os.path.relpath(value, folder) if isinstance(value, str) and _is_path(name, value) else value
        for name, value in kept.items()
        if not SETTINGS[name].has(personal)
    }


def _is_path(name: str, value: str) -> bool:
    return (SETTINGS[name].has(Trait.PATH) or name == "image") and os.path.isabs(value)
