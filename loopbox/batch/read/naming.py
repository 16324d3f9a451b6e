"""Ids for jobs that have none, and file names for ids. Neither depends on the order of the jobs."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from loopbox.base.urls import without_login

_PLAIN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}")
Values = Mapping[str, Any]


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:10]


def ids_for(jobs: Sequence[Values], default_repo: str) -> list[str]:
    """A job's own id, or the shortest of its descriptions that no other job shares. Equal jobs get equal ids."""

    def path(job: Values) -> str:
        location = without_login(str(job.get("repo") or default_repo))
        return re.sub(r"^\w+://|^(\./)+|(/?\.git)?/*$", "", location) or "repo"

    def name(job: Values) -> str:
        return re.split("[/:]", path(job))[-1]

    descriptions: list[Callable[[Values], str]] = [
        name,
        lambda job: "/".join(re.split("[/:]", path(job))[-2:]),
        path,
        lambda job: f"{name(job)}-{_subject(job) or short_hash(path(job) + str(job.get('task')))}",
        lambda job: f"{name(job)}-{short_hash(str(sorted(job.items())))}",
    ]
    ids = [job.get("id", "") for job in jobs]
    unnamed = [place for place, given in enumerate(ids) if not given]
    for describe in descriptions:
        for place in unnamed:
            ids[place] = describe(jobs[place])
        uses = Counter(ids) if unnamed else Counter()
        unnamed = [place for place in unnamed if uses[ids[place]] > 1 or not ids[place].strip(".")]
    return ids


def _subject(job: Values) -> str:
    return Path(str(job["patch"])).stem if job.get("patch") else str(job.get("from") or "")


def safe_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:60] or "job"


def file_names(ids: Sequence[str]) -> list[str]:
    """An id that is no safe name, or differs from another only in case, gets a hash of itself after a `~`."""
    uses = Counter(name.lower() for name in ids)
    return [
        name if _PLAIN.fullmatch(name) and uses[name.lower()] == 1 else f"{safe_name(name)}~{short_hash(name)}"
        for name in ids
    ]
