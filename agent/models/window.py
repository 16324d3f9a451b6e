"""How much fits: the served window, the output cap within it, and signs that a server dropped part of a page."""

import re
from dataclasses import dataclass

from loopbox.agent import tokens
from loopbox.agent.messages import Page

LARGEST_CAP = 32_000
_WORD = re.compile(r"[^\W_]{1,8}")
_SMALLEST_DEFAULT = 2048
"""No server truncates to less unless told to, while stand-in servers often report small made-up counts."""


def output_cap(window: int | None, wanted: int | None, allowed: int | None) -> int | None:
    """A quarter of the window, or up to half if the user wants more. None if nothing is known."""
    if wanted:
        return min(wanted, allowed or wanted, max(1, window // 2) if window else wanted)
    limits = [limit for limit in (window and max(1, window // 4), allowed) if limit]
    return min(LARGEST_CAP, *limits) if limits else None


def usual_window(count: int) -> int | None:
    """The power of two that `count` lies close to, if any: that is where a truncated prompt ends up."""
    window = 2 ** (count * 3 // 2).bit_length() // 2
    return window if window >= _SMALLEST_DEFAULT and abs(count - window) <= window // 50 else None


@dataclass(frozen=True)
class _Request:
    page: Page
    estimate: int
    count: int
    """Tokens, as the server reported them."""


class TruncationWatch:
    """Compares the prompt sizes that a server reports with what it was sent.

    A low count alone proves nothing: text can be very compressible, and proxies make figures up. So the count must
    be below what any tokenizer could reach, and must be believable as a real one.
    """

    def __init__(self) -> None:
        self._last: _Request | None = None
        self._follows = False
        """The counts have been seen to grow with the pages."""
        self._made_up = False

    def lost_text(self, page: Page, count: int, window: int | None) -> bool:
        """`window` is given only for a server that is known to truncate to it."""
        estimate = tokens.of_page(page)
        if not self._made_up and self._lost(page, estimate, count, window):
            return True
        self._made_up |= count > 4 * estimate + 1000 or (usual_window(count) is not None and count > 3 * estimate)
        if self._last and (added := estimate - self._last.estimate) >= 20:
            self._follows |= 0.4 < (count - self._last.count) / added < 4 and 0.4 < count / estimate < 4
        self._last = _Request(page, estimate, count)
        return False

    def _lost(self, page: Page, estimate: int, count: int, window: int | None) -> bool:
        if window is None:
            believable = usual_window(count) is not None or (self._follows and count >= _SMALLEST_DEFAULT * 3 // 4)
            return believable and _impossible(page, estimate, count)
        if count >= window - 1:
            return True
        if self._last:
            earlier, its_estimate, its_count = self._last.page, self._last.estimate, self._last.count
            extends = page.system == earlier.system and page.messages[: len(earlier.messages)] == earlier.messages
            believable = self._follows or (its_count > its_estimate // 4 and its_count % 100 != 0)
            added = estimate - its_estimate
            # Whole messages were dropped. Digits and hashes take up to four times the estimate.
            if extends and believable and count < its_count + added // 5 and its_count + 4 * added > window:
                return True
        return estimate > window and (self._follows or count > window // 8) and _impossible(page, estimate, count)


def _impossible(page: Page, estimate: int, count: int) -> bool:
    """No tokenizer takes much less than one token for each word, or for each eight letters of a long one."""
    if count >= estimate * 0.55:
        return False
    return count < 0.8 * sum(len(_WORD.findall(text)) for text in (page.system, *(m.text for m in page.messages)))
