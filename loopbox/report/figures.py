"""Numbers as a reader wants them."""

from collections.abc import Iterable


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if not cost:
        return "$0"
    return f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def total_cost(costs: Iterable[float | None]) -> str:
    """A price that is not known is never counted as zero."""
    every = list(costs)
    known = sum(cost for cost in every if cost)
    if None not in every:
        return dollars(known)
    return f"at least {dollars(known)}" if known else "unknown"


def brief(number: float) -> str:
    """Such as 950, 1.2k or 3.4M."""
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.1f}{suffix}" if number < size * 99.95 else f"{number / size:,.0f}{suffix}"
    return f"{number:.0f}"


def percent(part: int, whole: int) -> str:
    """100% and 0% are kept for all and none."""
    if 0 < part < whole:
        return f"{min(99, max(1, round(100 * part / whole)))}%"
    return "100%" if part else "0%"
