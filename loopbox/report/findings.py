"""Why a patch can be trusted, or why not, in a few sentences. The HTML and the Markdown both say these.

A finding's `text` is loopbox's own. All that a user, a model or a box wrote is in `names` and `quote`, so that each
format can keep it inert. Nothing here comes from a hidden check but its id and its counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loopbox.agent.stops import FINISHED
from loopbox.base.text import count, cut, one_line
from loopbox.checks.notes import Review, gravest
from loopbox.checks.results import CheckResult, Judgement
from loopbox.record.events import Entry
from loopbox.record.receipt import beyond_caches
from loopbox.sandbox.policy import Decision

from .history import History
from .outcomes import outcome
from .proof import NO_OWN_TEST_RAN, Tone, case_classes, place, proof_line
from .shareable import shareable_ids, shareable_notes

TONES: dict[str, Tone] = {
    "passed": "good",
    "unfinished": "warn",
    "failed": "bad",
    "unchanged": "warn",
    "unchecked": "warn",
}
_MOST = 6

STOPS = {
    "max_turns": "It ran out of turns",
    "budget": "It spent its budget",
    "max_seconds": "It ran out of time",
    "repeated_call": "The model kept repeating itself",
    "tool_error": "The model's calls could not run",
    "stalled": "It stopped making progress",
    "gave_up": "The model gave up",
    "max_iters": "It used all its fresh starts",
    "model_error": "The model or its endpoint failed",
    "sandbox_error": "The box failed",
    "setup_failed": "Set-up failed",
    "interrupted": "It was interrupted",
}


@dataclass(frozen=True)
class Finding:
    tone: Tone
    text: str
    names: tuple[str, ...] = ()
    more: int = 0
    """Names that were left off."""
    quote: str = ""


def standing(history: History) -> tuple[str, Tone]:
    """The verdict, unless something more pressing must be said in its place."""
    if history.state != "ended":
        return history.state, "warn"
    if history.patch is None:
        return "altered", "bad"
    return outcome(history.receipt), TONES[outcome(history.receipt)]


def headline(history: History) -> str:
    receipt = history.receipt
    if history.state != "ended":
        return "The run is still going" if history.state == "running" else "The run was killed before it ended"
    if history.patch is None:
        return "The patch file is not the one that this run saved"
    if receipt.stopped_because == "already_passing":
        return "The checks already pass, so nothing was done"
    if receipt.succeeded:
        return "The patch passes its checks" + (", apart from old failures" if receipt.checks.tests_failing else "")
    if receipt.verdict == "passed":
        result = "the patch may be half done, though it passes its checks"
    elif receipt.verdict == "failed":
        result = "the patch fails its checks" if receipt.files_changed else "the checks still fail"
    else:
        result = "the patch was not checked" if receipt.files_changed else "nothing was changed"
    stop = STOPS.get(receipt.stopped_because)
    return f"{stop}, and {result}" if stop else result.capitalize()


def findings(history: History) -> list[Finding]:
    """What explains the verdict, the proof, the gravest notes, and then the rest."""
    after = history.ledger.after if history.patch is not None else None
    return [
        *_stop(history),
        *_failures(history),
        *(_proof(history, after) if after and history.receipt.files_changed else ()),
        *_notes(history),
        *(_classes(history, after) if after else ()),
        *(_evidence(history, after) if after and after.verdict == "passed" else ()),
        *_cautions(history),
        *_conditions(history),
    ]


def expectations(history: History) -> list[Review]:
    """The notes that have a test's source, to be shown side by side."""
    return [note for note in history.receipt.review if note.old or note.new] if history.patch is not None else []


def result_text(result: CheckResult) -> str:
    if not result.passed:
        return "fails"
    tests = result.tests
    return "only old failures" if tests and (tests.total("failed") or tests.uncollected) else "passes"


def counts_text(result: CheckResult) -> str:
    """Such as `3 passed, 1 failed`. Empty for a check without per-test results."""
    tests = result.tests
    if not tests:
        return ""
    totals = {name: tests.total(name) for name in ("passed", "failed", "skipped")}
    figures = {**totals, "not run": tests.total("unrun"), "not loaded": len(tests.uncollected)}
    return ", ".join(f"{number:,} {name}" for name, number in figures.items() if number)


def _stop(history: History) -> Iterator[Finding]:
    receipt = history.receipt
    if history.patch is None:
        yield Finding("bad", "The patch file was changed or removed after the run, so no check speaks for it.")
    if history.state == "running":
        yield Finding("note", "This is the run so far. Its patch is saved when it ends.")
    elif history.state == "killed":
        yield Finding("warn", "Its latest work is not saved as a patch. Resume the run to go on.")
    elif receipt.stopped_because not in FINISHED:
        tone: Tone = "warn" if receipt.verdict == "passed" else "bad"
        yield Finding(
            tone, "The run stopped short:", (receipt.stopped_because,), quote=cut(receipt.refusal or "", 2000)
        )


def _failures(history: History) -> Iterator[Finding]:
    ledger = history.ledger
    known = ledger.last_known
    if not known or known.verdict != "failed":
        return
    verb = "fails" if known is ledger.after else "failed when it last ran"
    failed = [result for result in known.results if not result.passed]
    for result in failed[:_MOST]:
        text = f"A {'hidden ' if result.hidden else ''}check {verb}:"
        yield Finding("bad", text, (one_line(result.id, 200),), quote=cut(result.why or "", 600))
    if failed[_MOST:]:
        yield _naming("bad", "So do:", [result.id for result in failed[_MOST:]])


def _proof(history: History, after: Judgement) -> Iterator[Finding]:
    before = history.ledger.before
    if line := proof_line(after):
        yield Finding(line[1], f"Proof: {line[0]}" if after.proof != "none" else f"No proof. {line[0]}")
    elif after.verdict == "passed" and not (before and before.residual_failing):
        yield Finding("warn", "No check failed before the patch, so the checks do not show that the task is done.")


def _notes(history: History) -> Iterator[Finding]:
    notes, by_reason = shareable_notes(history), dict[str, list[str]]()
    for note in gravest(notes)[0]:
        by_reason.setdefault(note.why, []).append(place(note))
    for why, places in list(by_reason.items())[: 2 * _MOST]:
        yield _naming("warn", "Look at:", places, quote=one_line(why, 300))
    if rest := [name for places in list(by_reason.values())[2 * _MOST :] for name in places]:
        yield _naming("warn", f"Also look at {count(len(rest), 'lesser change')}:", rest)
    if hidden := len(history.receipt.review) - len(notes):
        yield Finding("warn", f"The receipt has {count(hidden, 'more note')}, on hidden tests.")


def _classes(history: History, after: Judgement) -> Iterator[Finding]:
    shareable = shareable_ids(history)
    for one in case_classes(after):
        names = _some([name for name in one.ids if name in shareable])
        yield Finding(one.tone, one.text + (":" if names else "."), names, len(one.ids) - len(names) if names else 0)
    if after.own_tests_ran is False:
        yield Finding("warn", NO_OWN_TEST_RAN)


def _evidence(history: History, after: Judgement) -> Iterator[Finding]:
    before, total = history.ledger.before, len(after.results)
    checks = {1: "The check passes", 2: "Both checks pass"}.get(total, f"All {total:,} checks pass")
    copy = "a copy of the baseline" if history.receipt.uncommitted else "a clean copy"
    text = f"{checks} on exactly this patch, applied to {copy} in a fresh box"
    if after.tests_failing:
        text += ", apart from old failures"
    elif failing := len(before.residual_failing) if before else 0:
        text += f". {'It' if total == 1 else 'Each' if failing == total else f'{failing:,} of them'} failed before"
    yield Finding("good", f"{text}.")
    if after.evidence != "tests":
        yield Finding("warn", "The evidence is exit codes only: no check reported its tests one by one.")
    elif hidden := sum(result.hidden for result in after.results):
        yield Finding("good", f"The files of {count(hidden, 'check')} were hidden from the model.")


def _cautions(history: History) -> Iterator[Finding]:
    receipt = history.receipt
    if history.state == "ended" and receipt.verdict == "unchecked" and receipt.files_changed:
        had_checks = history.ledger.started.inputs.checks
        cause = "The run ended before the checks could see this patch" if had_checks else "The run had no checks"
        yield Finding("warn", f"{cause}, so nothing shows that it works. Check it with loopbox verify.")
    if (advice := receipt.checks.advice) and advice not in (receipt.refusal or ""):
        yield Finding("warn", "The checks advise:", quote=cut(advice, 1000))
    if left_out := beyond_caches(receipt.left_out):
        yield _naming("note", "Left out of the patch:", left_out)


def _conditions(history: History) -> Iterator[Finding]:
    job, receipt = history.ledger.started.job, history.receipt
    if receipt.checks.accepted:
        yield _naming("warn", "The rules were eased with --accept:", receipt.checks.accepted)
    if receipt.uncommitted:
        yield _naming("warn", "The baseline held uncommitted work, so a checkout may differ:", receipt.uncommitted)
    if isinstance(freed := job.get("unprotect"), list) and freed:
        yield _naming("warn", "The patch was allowed to change these tests or their settings:", list(map(str, freed)))
    if job.get("network") == "open":
        yield Finding("warn", "The box had an open network.")
    if isinstance(let_through := job.get("gateway_allow"), list) and let_through and receipt.agent:
        yield _naming("warn", "The agent was allowed to ask the provider for:", list(map(str, let_through)))
    if (origin := history.ledger.origin) and origin.withheld:
        yield _naming("note", "Kept from the model, and from the checks:", origin.withheld)
    events = [item.event for item in history.timeline if isinstance(item, Entry)]
    if refused := {f"{e.host}:{e.port}": None for e in events if isinstance(e, Decision) and not e.allowed}:
        yield _naming("note", "The box was refused a connection to:", list(refused))
    results = [exchange.result for turn in history.turns for exchange in turn.exchanges if exchange.result]
    if blocked := sum(result.kind == "blocked" for result in results):
        yield Finding("note", f"The gate or a hook blocked {count(blocked, 'call')}.")
    if any(turn.scripted for turn in history.turns) and not job.get("generate"):
        yield Finding("note", "The model was scripted. The box, the commands and the checks were real.")


def _naming(tone: Tone, text: str, names: Sequence[str], quote: str = "") -> Finding:
    return Finding(tone, text, _some(names), len(names[_MOST:]), quote)


def _some(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(one_line(name, 200) for name in names[:_MOST])
