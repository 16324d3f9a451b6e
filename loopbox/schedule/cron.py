"""Cron times, in the syntax that every cron reads alike."""

import re
from datetime import datetime

from cronsim import CronSim, CronSimError

from loopbox.base.errors import InputError
from loopbox.base.text import one_line

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_VALUE = r"(\d{1,2}|[a-z]{3})"
_TERM = re.compile(rf"(\*|{_VALUE}-{_VALUE})(/\d{{1,2}})?|{_VALUE}", re.ASCII)
_SHAPE = 'Write minute, hour, day, month and weekday, as in "30 3 * * 1-5", or @hourly, @daily, @weekly or @monthly.'


def parse_time(value: object) -> str:
    """Five fields, with single spaces."""
    text = " ".join(str(value).lower().split())
    text, shown = _NICKNAMES.get(text, text), one_line(str(value), 60)
    fields = text.split(" ")
    if not isinstance(value, str) or len(fields) != 5:
        raise _wrong(f"{shown!r} does not have five fields")
    for term in ",".join(fields).split(","):
        if not _TERM.fullmatch(term):
            raise _wrong(f"not every cron reads {one_line(term, 20)!r} in {shown!r}")
    try:
        if next_time(text, datetime(2000, 1, 1)) is None:
            raise _wrong(f"{shown!r} never comes")
    except CronSimError as error:
        raise _wrong(f"{str(error).lower()} in {shown!r}") from None
    return text


def next_time(cron: str, after: datetime) -> datetime | None:
    """On the wall clock, as cron counts."""
    return next(CronSim(cron, after), None)


def _wrong(problem: str) -> InputError:
    return InputError(f"`cron`: {problem}. {_SHAPE}", setting="cron")
