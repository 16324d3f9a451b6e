"""The variables of a scheduled job. Cron gives it next to none, and the crontab must hold no key.

These functions swap the variables of the whole process, so they are for a command's one thread.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from loopbox.agent.models.endpoint import KEY_VARIABLES
from loopbox.base import folders
from loopbox.base.errors import InputError
from loopbox.runner.inputs import read_inputs
from loopbox.settings import documents

from .timetable import Scheduled

_CRON_PATH = "/usr/bin:/bin"
_PLACES = ("LOOPBOX_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
_MATTERS = re.compile(
    r"LOOPBOX_\w+|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS_VERIFY)|OLLAMA_HOST|(ANTHROPIC|OPENAI)_(BASE_URL|MODEL)"
)
_ASSIGNMENT = re.compile(
    r"""(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(?:"([^"]*)"|'([^']*)'|(?!["'])(.*?))(?:\s+#.*)?""", re.ASCII
)
_REFERENCE = re.compile(r"\$(?:(HOME|PATH)\b|\{(HOME|PATH)\})")


def crontab_variables() -> dict[str, str]:
    """All that the crontab passes on: where loopbox keeps things, so that the job and the shell agree on it."""
    places = {name: os.path.abspath(os.path.expanduser(os.environ[name])) for name in _PLACES if os.environ.get(name)}
    return {"LOOPBOX_HOME": str(folders.home()), **places}


def read_env_file(path: Path | None) -> dict[str, str]:
    """NAME=VALUE lines, as in a .env file. Errors quote nothing of it."""
    variables: dict[str, str] = {}
    for number, line in enumerate(documents.read_text(path, "env_file").split("\n") if path else (), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not (match := _ASSIGNMENT.fullmatch(line.strip())):
            raise _wrong(f"line {number} of {path} should be NAME=VALUE, on one line.")
        name, double, single, bare = match.groups()
        if name == "LOOPBOX_HOME":
            raise _wrong(f"remove LOOPBOX_HOME from {path}. A job has that of `loopbox schedule sync`.")
        variables[name] = single or _expanded(double or bare or "", {**os.environ, **variables})
    return variables


def _wrong(problem: str) -> InputError:
    return InputError(f"`env_file`: {problem}", setting="env_file")


def _expanded(value: str, known: Mapping[str, str]) -> str:
    """Only $HOME and $PATH: any other dollar sign is more likely part of a key."""
    return _REFERENCE.sub(lambda found: known.get(found[1] or found[2], ""), value)


@contextmanager
def replaced_by(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.clear()
    try:
        os.environ.update(variables)
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def check_under_cron(scheduled: Scheduled) -> list[str]:
    """Read the job as it will be read under cron. Raises what is wrong with it, and returns what it would lack."""
    here = dict(os.environ)
    with replaced_by({"HOME": str(Path.home()), "PATH": _CRON_PATH, **crontab_variables()}):
        os.environ.update(read_env_file(scheduled.env_file))
        job, lacks = scheduled.job(), []
        # A variable may yet reach the job in a way that cannot be seen from here, so a missing one is no error.
        with replaced_by({**dict.fromkeys((*KEY_VARIABLES, *job.secret), "x"), **os.environ, "PATH": _path(here)}):
            read_inputs(job)
        try:
            with replaced_by({**os.environ, "PATH": _path(here)}):
                read_inputs(job)
        except InputError as error:
            lacks.append(str(error))
        # Where this shell has no bwrap either, both use the one in loopbox's cache.
        needs_bwrap = job.engine == "bubblewrap" and shutil.which("bwrap", path=_path(here))
        programs = ["git", *(["bwrap"] if needs_bwrap else [])]
        lacks += [f"Its PATH has no {program}." for program in programs if not shutil.which(program)]
        lost = [name for name in here if _MATTERS.fullmatch(name) and here[name] and name not in os.environ]
    if lost:
        lacks.append(f"This shell's {', '.join(sorted(lost))} will not be set.")
    where = scheduled.env_file or "a file, and name that as `env_file`"
    warnings = [f"under cron: {' '.join(lacks)} Put what it needs in {where}."] if lacks else []
    if scheduled.env_file and scheduled.env_file.stat().st_mode & 0o044:
        warnings.append(f"other users can read {scheduled.env_file}. If it holds a key, chmod 600 it.")
    return warnings


def _path(variables: Mapping[str, str]) -> str:
    return variables.get("PATH", _CRON_PATH)
