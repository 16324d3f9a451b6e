"""Repair by rule: while `auto`'s set-up or the first checks lack something that a rule can supply, supply it.

What helped is remembered for the repository, so that its next commit starts with it, and needs no network.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from loopbox.base.errors import SetupError
from loopbox.checks.results import Judgement
from loopbox.images import cache
from loopbox.images.ecosystems.project import Project
from loopbox.images.ecosystems.setups import Lack, Repair
from loopbox.images.lacks import hints_in, lacks_in, programs_among, repairs_for

from .stage import Stage

MOST_TRIES = 5
_WHAT = {"package": "{}", "extra": "the extra {}", "system": "Debian's {}", "image": "--image {}"}


@dataclass(frozen=True)
class Tried:
    stage: Stage
    repairs: tuple[Repair, ...]
    before: Judgement | None = None
    """The checks on the baseline, if they were run."""


@dataclass(frozen=True)
class Repairer:
    project: Project
    set_up: Callable[[tuple[Repair, ...]], Stage]
    check: Callable[[Stage], Judgement | None]
    say: Callable[[str], None]
    key: str
    """Under which the repairs are remembered."""
    may_change_image: bool

    def settle(self, *, checked: bool) -> Tried:
        """The last set-up that worked. A resumed run that has `checked` its baseline gets the repairs that it had."""
        kept = cache.recall(self.key)
        repairs = tuple(Repair(*one) for one in kept or ())
        if checked and kept is not None:
            return Tried(self.set_up(repairs), repairs)
        best = self._search(repairs)
        cache.note(self.key, best.repairs)
        return best

    def _search(self, repairs: tuple[Repair, ...]) -> Tried:
        tried, best = set[Repair](), None
        for tries in itertools.count(1):
            tried.update(repairs)
            last = tries == MOST_TRIES
            try:
                stage = self.set_up(repairs)
            except SetupError as error:
                if not last and (more := self._more(lacks_in(error.output), error.output, tried)):
                    repairs += more
                    continue
                fewer = _without_the_culprits(repairs, best.repairs if best else (), error.output)
                if not last and fewer != (best.repairs if best else repairs):
                    repairs = fewer
                    continue
                if not best:
                    raise
                self.say(f"That could not be installed, so the run goes on without it: {error.gist}")
                break
            best = Tried(stage, repairs, self.check(stage))
            if last or not best.before or not (more := self._more(*_lacks_of(best.before), tried)):
                break
            repairs += more
        assert best
        return best

    def _more(self, lacks: list[Lack], output: str, tried: set[Repair]) -> tuple[Repair, ...]:
        """The repairs for what is missing that have not been tried yet. The user is told of them."""
        found = repairs_for(self.project, lacks, output)
        new = tuple(one for one in found if one not in tried and (one.kind != "image" or self.may_change_image))
        if new:
            named = (f"{_WHAT[one.kind].format(one.name)}, for {found[one]}" for one in new)
            self.say(f"Repair: adding {'; '.join(named)}.")
        return new


def _lacks_of(judgement: Judgement) -> tuple[list[Lack], str]:
    """What the checks failed or skipped for, and the output of those that failed."""
    output = "\n".join(result.output for result in judgement.results if not result.passed)
    counted = [result.tests for result in judgement.results if result.tests]
    errors, skips = ([text for tests in counted for text in getattr(tests, kind)] for kind in ("errors", "skips"))
    hard = [*lacks_in("\n".join([output, *errors])), *programs_among(_parameters(judgement))]
    hard += [lack for result in judgement.results[:1] for lack in lacks_in(result.built) if lack.kind == "header"]
    soft = [*hints_in(errors), *(Lack("hint", lack.name) for lack in hints_in(skips))]
    return list(dict.fromkeys([*hard, *soft])), "\n".join([output, *errors])


def _parameters(judgement: Judgement) -> Iterator[str]:
    for name in judgement.tests_failing[:1000]:
        yield from re.findall(r"\w+", name.partition("[")[2])


def _without_the_culprits(repairs: tuple[Repair, ...], working: tuple[Repair, ...], output: str) -> tuple[Repair, ...]:
    """Drops the new repairs that a failed set-up's output names. If it names none, drops all the new ones."""
    named = [one for one in repairs if one not in working and re.search(rf"\b{re.escape(one.name)}\b", output)]
    return tuple(one for one in repairs if one not in named) if named else working
