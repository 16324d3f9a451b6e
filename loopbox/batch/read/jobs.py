"""The jobs of a batch: each row laid over the defaults, with an id of its own.

A job's own values win over flags, flags over the file's defaults, and those over variables and config files. But a
file only tightens the user's caps and guards. A Job is made when it is needed and not kept, so that a long list stays
small.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from loopbox.agent.models.endpoint import same_server
from loopbox.base.errors import InputError
from loopbox.base.text import encodable, one_line
from loopbox.batch.rules import BatchRules
from loopbox.settings.config import (
    Options,
    layered,
    make_job,
    normalised,
    overlaid,
    still_in_force,
    validated,
)
from loopbox.settings.job import SETTINGS, Job, Proposal, Settings, having
from loopbox.settings.traits import Trait
from loopbox.settings.trust import tightened

from . import swebench
from .formats import Row, Rows, limited, read_rows
from .naming import file_names, ids_for
from .table import is_note, key_of

_MOST_PROBLEMS = 10
_LONGEST_ID = 500
_FOR_USERS_SERVER = having(Trait.PRICE | Trait.NEVER_STORED)
"""At another provider, these would measure the cost wrongly or give a key away."""
_GUARDED = {name for name, setting in SETTINGS.items() if setting.tighter or setting.has(Trait.PRICE)}
_ON_THE_HOST = frozenset(having(Trait.HOST))
_key_of = cache(key_of)


@dataclass(frozen=True, slots=True)
class ListedJob:
    """A job as its file has it."""

    id: str
    file_name: str
    number: int
    line: int | None
    own: Options
    implied: Options | None
    """What a SWE-bench instance needs, unless a flag says otherwise."""
    has_own_id: bool
    proposal: Proposal | None

    @property
    def is_instance(self) -> bool:
        return self.implied is not None


class Problems:
    """Collects what is wrong, so that one look at the file can mend several lines."""

    def __init__(self, source: str) -> None:
        self._source, self._found = source, dict[str, str]()
        self._setting: str | None = None

    def add(self, number: int, line: int | None, error: InputError) -> None:
        self._found.setdefault(str(error), f"{self._source}, {position(number, line)}")
        self._setting = self._setting or error.setting
        if len(self._found) >= _MOST_PROBLEMS:
            self.raise_any()

    def raise_any(self) -> None:
        if self._found:
            lines = (f"{where}: {problem}" for problem, where in self._found.items())
            raise InputError("\n".join(lines), setting=self._setting)


def position(number: int, line: int | None) -> str:
    return f"line {line}" if line else f"job {number}"


class JobList:
    """Jobs that a program passes are the user's own. Those of a file may be anyone's."""

    def __init__(
        self,
        source: Path | Iterable[Mapping[str, Any] | str],
        flags: Mapping[str, Any],
        config: Path | None = None,
        rules: BatchRules | None = None,
    ) -> None:
        self.file = Path(os.path.abspath(source)) if isinstance(source, Path) else None
        self.name = one_line(str(source), 300) if self.file else "The list of jobs"
        self.folder = self.file.parent if self.file else Path.cwd()
        rows = read_rows(source) if isinstance(source, Path) else Rows({}, limited(Row(None, job) for job in source))
        if not rows.jobs:
            raise InputError(f"{self.name} has no jobs. List a repository on each line, or see docs/batches.md.")
        try:
            defaults = self._settings(self._keyed(rows.defaults))
            validated(Settings, defaults)
        except InputError as error:
            line = f", line {rows.defaults_line}" if rows.defaults_line else ""
            raise InputError(f"{self.name}{line}, `defaults`: {error}", setting=error.setting) from None
        self._flags, self._config = normalised(flags, Path.cwd()), layered({}, config)
        self._capped = rules is not None and rules.max_total_cost is not None
        self.users = overlaid(self._config, self._flags)
        """The settings that the user gave, in flags, variables and config files."""
        self._tightened: dict[str, Options] = {}
        self._defaults = still_in_force(defaults, self._flags)
        self._allowed_defaults = self.allowed(self._defaults)
        self._shared = self._under_a_job({})
        self.passed_over = rows.passed_over
        self.listed = self._list(rows.jobs)

    def from_file(self, listed: ListedJob) -> Options:
        """What the file asks for this job, less the defaults that a flag replaces."""
        return overlaid(self._defaults, listed.own) if self.file else {}

    def allowed(self, given: Options) -> Options:
        """With the user's caps and guards in force. Many rows give the same ones, so the answers are kept."""
        guarded = {name: value for name, value in given.items() if name in _GUARDED}
        if not (guarded and self.file):
            return given
        if (key := repr(guarded)) not in self._tightened:
            self._tightened[key] = tightened(guarded, self.users, capped=self._capped)
        return {name: value for name, value in given.items() if name not in guarded} | self._tightened[key]

    def options(self, listed: ListedJob) -> Options:
        own = self.allowed(listed.own)
        options = overlaid(self._under_a_job(listed.implied) if listed.implied else self._shared, own)
        if self.leaves_users_server(options.get("model")):
            for name in _FOR_USERS_SERVER:
                if name in self.users and name not in own:
                    del options[name]
        return options

    def _under_a_job(self, implied: Options) -> Options:
        return overlaid(overlaid({**self._config, **implied}, self._allowed_defaults), self._flags)

    def leaves_users_server(self, model: object) -> bool:
        """An address holds for every model. Without one, a model's name says where it is asked."""
        own = self.users.get("model")
        return bool(own) and model != own and "base_url" not in self.users and not same_server(own, None, str(model))

    def job(self, listed: ListedJob) -> Job:
        options = self.options(listed)
        if "repo" not in options and not options.get("repo_in_image"):
            raise InputError("the job has no `repo`. Give it one, or give all jobs one with --repo.")
        return make_job({"repo": ".", **options, "proposal": listed.proposal})

    def _list(self, rows: list[Row]) -> list[ListedJob]:
        problems, written, settings, proposals = Problems(self.name), [], [], []
        for number, row in enumerate(rows, 1):
            try:
                values, implied = self._values(row.given)
                own = self._settings({k: v for k, v in values.items() if k not in ("id", "patch", "from")})
                settings.append((own, implied))
                proposals.append(self._proposal(values))
                written.append(values)
            except InputError as error:
                problems.add(number, row.line, error)
        problems.raise_any()
        ids, first, listed = ids_for(written, str(self._shared.get("repo", ""))), dict[str, int](), []
        for place, (name, file_name) in enumerate(zip(ids, file_names(ids), strict=True)):
            line, has_own_id = rows[place].line, "id" in written[place]
            if (twin := first.setdefault(name, place)) != place:
                other = position(twin + 1, rows[twin].line)
                clash = f"the id `{one_line(name)}` is that of" if has_own_id else "this is the same job as"
                problems.add(place + 1, line, InputError(f"{clash} {other}. Remove one, or give each its own id."))
            listed.append(ListedJob(name, file_name, place + 1, line, *settings[place], has_own_id, proposals[place]))
        problems.raise_any()
        return listed

    def _values(self, given: object) -> tuple[Options, Options | None]:
        if isinstance(given, str | os.PathLike):
            return {"repo": os.fspath(given)}, None
        if not isinstance(given, Mapping) or not given:
            raise InputError("a job should be a repository, or map `id`, `repo`, `task` and settings to values.")
        values, implied = swebench.as_job(given) if swebench.ID_KEY in given else (self._keyed(given), None)
        if (name := values.pop("id", None)) is not None:
            if isinstance(name, bool) or not isinstance(name, str | int | float) or len(str(name)) > _LONGEST_ID:
                raise InputError(f"`id` should be text of at most {_LONGEST_ID} characters.")
            if name := encodable(str(name)).strip():
                values["id"] = name
        return values, implied

    def _proposal(self, values: Options) -> Proposal | None:
        patch, ref = (None if values.get(key) == "" else values.get(key) for key in ("patch", "from"))
        if patch is None and ref is None:
            return None
        if patch is not None and ref is not None:
            raise InputError("a job verifies either the file that `patch` names, or the branch `from`. Keep one.")
        key, value = ("from", ref) if patch is None else ("patch", patch)
        if not isinstance(value, str | os.PathLike) or re.search(r"[\0\n]", text := os.fspath(value)):
            raise InputError(f"`{key}` should be one name, as text. Put a number in quotes.")
        return Proposal(ref=text) if patch is None else Proposal(patch=self.folder / os.path.expanduser(text))

    def _keyed(self, given: Mapping[Any, Any]) -> Options:
        values = {_key_of(str(key)): value for key, value in given.items()}
        if len(values) < len(given):
            raise InputError("a key is given twice, in two spellings. Keep one.")
        return {key: value for key, value in values.items() if not is_note(key)}

    def _settings(self, values: Options) -> Options:
        options = normalised(values, self.folder)
        for name in options if self.file else ():
            if name in _ON_THE_HOST:
                place = "" if SETTINGS[name].has(Trait.NO_FLAG) else f"as --{name.replace('_', '-')} or "
                raise InputError(
                    f"a batch file may not set `{name}`, which acts on the host or says where keys go. "
                    f"Give it {place}in a --config file.",
                    setting=name,
                )
        return options
