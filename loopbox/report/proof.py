"""What the checks showed of a patch, in the words that the summary, a chat and the reports share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from loopbox.base.text import count
from loopbox.checks.notes import Review
from loopbox.checks.results import Judgement, Proof
from loopbox.record.receipt import Checks

Tone = Literal["good", "bad", "warn", "note"]

NO_OWN_TEST_RAN = "None of the tests that the patch adds or edits ran."
_PROOFS: dict[Proof, tuple[str, Tone]] = {
    "fixed_test": ("A test that failed before the patch passes with it.", "good"),
    "new_test": ("A test that the patch brings fails on the old code, and passes on the new.", "good"),
    "new_name": ("The new tests pass, but fail on the old code only for want of a name that the patch adds.", "warn"),
    "check": ("A check that failed before the patch passes with it. No single test shows why.", "good"),
    "none": ("Nothing shows that the patch does anything.", "warn"),
}


@dataclass(frozen=True)
class CaseClass:
    label: str
    text: str
    """A sentence without its full stop, which counts the ids."""
    tone: Tone
    ids: Sequence[str]


def proof_line(checks: Checks | Judgement) -> tuple[str, Tone] | None:
    """None if the patch was not checked, or its run is older than proof."""
    if checks.proof is None:
        return None
    text, tone = _PROOFS[checks.proof]
    if checks.proof == "none" and checks.tests_changed:
        text = "Nothing shows that the patch is right: a changed expectation is no proof."
    return text, tone


def case_classes(checks: Checks | Judgement) -> Iterator[CaseClass]:
    """Those that are not empty."""
    classes: tuple[tuple[str, str, Tone, Sequence[str]], ...] = (
        ("fixed", "went from failing to passing", "good", checks.tests_fixed),
        ("proving", "failed on the old code and passed on the new", "good", checks.tests_proving),
        ("broken", "went from passing to failing", "bad", checks.tests_broken),
        ("still red", "failed both before and after", "warn", checks.tests_still_failing),
        ("changed", "got a new expectation, or went with a removed name", "warn", checks.tests_changed),
        ("flaky", "ended differently when run again", "warn", checks.tests_flaky),
    )
    for label, what, tone, ids in classes:
        if ids:
            yield CaseClass(label, f"{count(len(ids), 'test')} {what}", tone, ids)


def proofs_text(proofs: Mapping[Proof, int]) -> str:
    """Such as `3 fixed_test, 1 none`, the strongest first."""
    return ", ".join(f"{proofs[proof]:,} {proof}" for proof in get_args(Proof) if proofs.get(proof))


def place(note: Review) -> str:
    return f"{note.path}:{note.line}" if note.line else note.path
