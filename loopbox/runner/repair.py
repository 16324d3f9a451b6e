"""Repair by rule: while `auto`'s set-up or the first checks lack something that a rule can supply, supply it.

What helped is remembered for the repository, so that its next commit starts with it, and needs no network.
"""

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
        """`checked`: a run that is resumed has had its first checks, and gets what it had then."""
        if (kept := cache.recall(self.key)) is not None and checked:
            return Tried(self.set_up(repairs := tuple(Repair(*one) for one in kept)), repairs)
        repairs, tried, good = tuple(Repair(*one) for one in kept or ()), set[Repair](), None
        for left in reversed(range(MOST_TRIES)):
            tried.update(repairs)
            try:
                stage = self.set_up(repairs)
            except SetupError as error:
                wanted = self._new(repairs_for(self.project, lacks_in(error.output), error.output), tried)
                fewer = _without_the_culprits(repairs, good.repairs if good else (), error.output)
                if not left or not (wanted or (fewer != repairs and not (good and fewer == good.repairs))):
                    if not good:
                        raise
                    self.say(f"That could not be installed, so the run goes on without it: {error.gist}")
                    break
                repairs = repairs if wanted else fewer
            else:
                good = Tried(stage, repairs, before := self.check(stage))
                wanted = self._new(repairs_for(self.project, *lacks_of(before)), tried) if before and left else {}
                if not wanted:
                    break
            if wanted:
                self.say(
                    "Repair: adding "
                    + "; ".join(f"{_WHAT[r.kind].format(r.name)}, for {why}" for r, why in wanted.items())
                    + "."
                )
            repairs += tuple(wanted)
        assert good
        cache.note(self.key, good.repairs)
        return good

    def _new(self, found: dict[Repair, str], tried: set[Repair]) -> dict[Repair, str]:
        return {
            one: why
            for one, why in found.items()
            if one not in tried and (one.kind != "image" or self.may_change_image)
        }


def lacks_of(judgement: Judgement) -> tuple[list[Lack], str]:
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
    """Without those untried ones that the output names. If it names none, without all of them."""
    named = [one for one in repairs if one not in working and re.search(rf"\b{re.escape(one.name)}\b", output)]
    return tuple(one for one in repairs if one not in named) if named else working
