"""One run as a page: the verdict and its reasons, the checks, the patch, and then every turn."""

from dataclasses import dataclass
from datetime import UTC, datetime

from loopbox.agent.events import Compacted
from loopbox.checks.results import CheckResult

from . import sheet
from .findings import expectations, findings, headline, standing
from .history import History, Turn
from .html import render, script_data

REPORT = "report.html"
_DIFF_LINES = 20_000
_DIFF_FILES = 2_000


@dataclass(frozen=True)
class CheckPair:
    """One check, before the work and on the patch."""

    id: str
    command: str
    hidden: bool
    before: CheckResult | None
    after: CheckResult | None


@dataclass(frozen=True)
class Chart:
    top: int
    """Tokens at the chart's upper edge."""
    peak: int
    budget: int | None
    compactions: list[int]
    """How many turns came before each."""
    estimated: bool
    label_every: int


def run_html(history: History) -> str:
    return render(
        "run",
        **evidence(history, _DIFF_LINES, _DIFF_FILES),
        started=f"{datetime.fromtimestamp(history.ledger.started_at, UTC):%Y-%m-%d %H:%M} UTC",
        rows=sheet.rows(history),
        chart=_chart(history),
        facts=_facts(history),
        data=script_data(sheet.conversation(history)),
    )


def evidence(history: History, lines: int, files: int) -> dict[str, object]:
    """What the templates need to say why a patch can be trusted."""
    diffs = history.diffs(lines)
    return {
        "history": history,
        "receipt": history.receipt,
        "standing": standing(history),
        "headline": headline(history),
        "findings": findings(history),
        "expectations": expectations(history),
        "pairs": check_pairs(history),
        "diffs": diffs[:files],
        "more_files": len(diffs[files:]),
        "to_review": {note.path for note in history.receipt.review},
    }


def check_pairs(history: History) -> list[CheckPair]:
    ledger = history.ledger
    before = {result.id: result for result in ledger.before.results} if ledger.before else {}
    after = {result.id: result for result in ledger.after.results} if ledger.after and history.patch is not None else {}
    checks = {check.id: check for check in ledger.started.inputs.checks}
    pairs = []
    for name in {**before, **after} or checks:
        check, results = checks.get(name), (before.get(name), after.get(name))
        hidden = bool(check and check.hidden) or any(result and result.hidden for result in results)
        pairs.append(CheckPair(name, check.command if check else name, hidden, *results))
    return pairs


def _chart(history: History) -> Chart | None:
    if len(history.turns) < 2:
        return None
    compactions, turns = [], 0
    for item in history.timeline:
        if isinstance(item, Turn):
            turns += 1
        elif isinstance(item.event, Compacted):
            compactions.append(turns)
    peak = max(1, *(turn.tokens for turn in history.turns))
    budget = history.ledger.connected.budget if history.ledger.connected else None
    estimated = any(turn.reply.usage.estimated or not turn.reply.usage.input_tokens for turn in history.turns)
    # Far below the budget, its line would flatten the bars.
    top = max(peak, budget) if budget and budget < 3 * peak else peak
    steps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    return Chart(top, peak, budget, compactions, estimated, next(step for step in steps if turns <= 12 * step))


def _facts(history: History) -> list[tuple[str, str]]:
    ledger, job = history.ledger, history.ledger.started.job
    origin, prepared, hosts = ledger.origin, ledger.prepared, _listed(job.get("allow_host"))
    connected = ledger.connected
    network = "open" if job.get("network") == "open" else f"only {hosts}" if hosts else "none"
    facts = {
        "Source": origin.location if origin else job.get("repo"),
        "Commit": origin and origin.commit,
        "Judged": history.receipt.judged,
        "Changed by hand, from run": history.receipt.based_on,
        "Agent": connected and connected.agent and f"{connected.agent} {connected.agent_version or ''}".strip(),
        "Engine": job.get("engine"),
        "Image": prepared and prepared.image,
        "Toolchains": prepared and ", ".join(prepared.toolchains),
        "Services": prepared and ", ".join(prepared.services),
        "Set-up": prepared and prepared.setup,
        "Build": prepared and prepared.build,
        "Network": network,
        "Mounts": _listed(job.get("mount")),
        "Secrets": _listed(job.get("secret")),
        "Protected": _listed(job.get("protect")),
        "Patch SHA-256": ledger.saved and history.patch and ledger.saved.patch,
        "Run by": f"loopbox {ledger.started.version}",
    }
    return [(name, str(value)) for name, value in facts.items() if value]


def _listed(setting: object) -> str:
    return ", ".join(map(str, setting)) if isinstance(setting, list) else ""
