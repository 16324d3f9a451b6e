"""Asking the model with a page that fits its window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loopbox.base.deadline import Deadline
from loopbox.base.errors import ModelError

from . import compaction, prompts, tokens
from .events import Compacted, Emit
from .messages import Page, Prompt, Reply, Usage
from .model import Model, Overflow, Remark
from .transcript import Transcript, compacted

MAX_RESULT = 8000
_LEAST_ROOM = 600
"""Tokens that history always gets, even past the budget. With fewer, every turn would compact."""
_SHARE_KEPT = 0.55
"""Of the room beside the pinned part. The rest is free for the turns before the next compaction."""
_LONGEST_NOTES = 2000


@dataclass
class Budget:
    """Tokens that a page may take. It outlives a conversation, so what an overflow taught is not lost."""

    wanted: int
    model: Model

    @property
    def tokens(self) -> int:
        return min(self.wanted, self.model.room or self.wanted)


def result_limit(budget: int) -> int:
    """Characters in one tool result: about a fifth of the page at most."""
    return max(500, min(MAX_RESULT, int(budget * tokens.BYTES_PER_TOKEN / 5)))


@dataclass(frozen=True)
class Context:
    budget: Budget
    transcript: Transcript
    emit: Emit
    deadline: Deadline
    last_check: Callable[[], str] = lambda: ""
    changed_files: Callable[[], Sequence[str]] = tuple
    summarise: bool = True
    """Off for a scripted model, whose next step is no summary."""

    def ask(self) -> Reply:
        self.deadline.check()
        size = self._size()
        if size > 0.9 * self.budget.tokens and size > self._pinned() + _LEAST_ROOM:
            self.compact()
        while True:
            try:
                return self.budget.model.ask(self.transcript.page(), self.deadline, self.emit)
            except Overflow as overflow:
                self._shrink(overflow)

    def compact(self, focus: str = "") -> bool:
        """Fold the middle of the conversation into notes. False if that would not make it smaller."""
        messages, estimate = self.transcript.messages, tokens.of_page(self.transcript.page())
        history = estimate - self._pinned()
        scale = max(1.0, min(4.0, self._size() / estimate))  # The server's tokens for each estimated one.
        budget = int(self.budget.tokens / scale)
        room = int(min(max(_LEAST_ROOM, budget - self._pinned()) * _SHARE_KEPT, history * 0.7))
        notes_room = min(_LONGEST_NOTES, int(room * 0.35))
        cut = compaction.choose_cut(messages, room - notes_room)
        notes, usage = self._summary(len(messages) - cut.kept, focus, notes_room, budget)
        # The model has not yet read these, so it cannot know what it is missing.
        loses_news = self.transcript.results and (cut.clip or not cut.kept)
        summary = f"{notes.text}\n\n{prompts.CLIPPED}".strip() if loses_news else notes.text
        event = Compacted(summary, cut.kept, cut.clip, self._size(), usage, notes.gist or "")
        if sum(map(tokens.of_message, compacted(messages, event)[1:])) >= history and not usage:
            return False
        self.emit(event)
        return tokens.of_page(self.transcript.page()) < estimate

    def _shrink(self, overflow: Overflow) -> None:
        """Each call makes the page smaller or raises, so `ask` ends and never sends a page twice."""
        known = [self.budget.tokens, int(max(overflow.tokens or 0, self._size()) * 0.75)]
        self.budget.wanted = min(known + ([int(overflow.window * 0.75)] if overflow.window else []))
        self.emit(Remark(f"The request did not fit the model's window; compacting to {self.budget.tokens:,} tokens."))
        if not self.compact():
            remedy = "Nothing is left to compact: shorten the task, or serve the model with a larger window."
            raise ModelError(f"{overflow} {remedy}") from overflow

    def _summary(self, end: int, focus: str, room: int, budget: int) -> tuple[Prompt, Usage | None]:
        middle, transcript = self.transcript.messages[1:end], self.transcript
        if not middle:
            return Prompt(""), None
        text, usage = "", None
        if self.summarise and room >= 60 and any(isinstance(message, Reply) for message in middle):
            system = prompts.SUMMARISE.format(words=room // 3) + (f"\nDwell on: {focus}" if focus else "")
            task = compaction.fitted(transcript.messages[0].text, budget // 6)
            record = compaction.as_plain_text(middle, budget // 2)
            page = Page(system, (), (Prompt(f"The task:\n{task}\n\nThe record:\n{record}"),))
            try:
                reply = self.budget.model.ask(page, self.deadline, self._remarks_only)
                text, usage = "" if reply.ending == "refused" else reply.text.strip(), reply.usage
            except ModelError as error:
                self.emit(Remark(f"The request for a summary failed, so history is folded without one. {error}"))
        facts = self.changed_files(), self.last_check(), transcript.instructions
        return compaction.notes(text or compaction.fold(middle), *facts, room), usage

    def _remarks_only(self, event: object) -> None:
        if isinstance(event, Remark):
            self.emit(event)

    def _pinned(self) -> int:
        """The tokens that no compaction frees: the system prompt, the tools and the task."""
        page = self.transcript.page()
        return tokens.of_page(Page(page.system, page.tools, page.messages[:1]))

    def _size(self) -> int:
        """The server's last count plus an estimate of what came since, unless that count is too low to be true."""
        estimate = tokens.of_page(self.transcript.page())
        if self.transcript.counted is None:
            return estimate
        place, usage = self.transcript.counted
        reply, *since = map(tokens.of_message, self.transcript.messages[place:])
        if usage.estimated or usage.input_tokens * 2 < estimate - reply - sum(since):
            return estimate
        return usage.input_tokens + max(usage.output_tokens, reply) + sum(since)
