"""The slash commands of a chat."""

import textwrap
from dataclasses import dataclass

from loopbox.agent import tokens
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import count, cut, one_line, some
from loopbox.chat.chat import Chat
from loopbox.report.proof import case_classes, proof_line

from .apply_view import show_delivered
from .screen import TONE_STYLES, VERDICT_STYLES, Screen

USAGE = {
    "/diff": "Show the patch so far.",
    "/check": "Run the checks on it, in a fresh box.",
    "/apply [--force]": "Put what is new into your checkout. --force: even if the checks fail.",
    "/sync": "Take in the edits that you have made in your checkout.",
    "!CMD": "Run a command in the box. The model sees it too.",
    "/undo": "Take back the last instruction: its files and its part of the conversation.",
    "/compact [focus]": "Fold the history into notes.",
    "/cost": "Show the turns, tokens and spend so far.",
    "/help": "Show this list.",
    "/quit": "Check the patch, write the receipt and leave. So does Ctrl-D.",
}
NAMES = tuple(usage.split()[0] for usage in USAGE if usage[0] == "/")


@dataclass(frozen=True)
class Commands:
    chat: Chat
    screen: Screen
    deadline: Deadline

    def __call__(self, name: str, rest: str) -> None:
        with_words = {"!": self._run, "/apply": self._apply, "/compact": self._compact}
        plain = {
            "/diff": self._diff,
            "/check": self._check,
            "/sync": self._sync,
            "/undo": self._undo,
            "/cost": self._cost,
            "/help": self._help,
        }
        if name in with_words:
            with_words[name](rest)
        elif name not in NAMES:
            raise InputError(f"There is no command {one_line(name)}. See /help. To send it, put a space in front.")
        elif rest:
            raise InputError(f"{name} takes nothing after it.")
        else:
            plain[name]()

    def _diff(self) -> None:
        patch = self.chat.patch(self.deadline)
        if patch.changes:
            self.screen.diff(patch.data)
        else:
            self.screen.line("Nothing has changed yet.")

    def _check(self) -> None:
        judgement = self.chat.check(self.deadline)
        if not judgement.results:
            self.screen.line("There are no checks. Start the chat with --check to have some.")
            return
        for result in judgement.results:
            outcome = ("pass ", "green") if result.passed else ("fail ", "red")
            self.screen.line(outcome, one_line(f"{result.id}: {result.why}" if result.why else result.id, 300))
            if not result.passed and result.output.strip():
                self.screen.line(textwrap.indent(cut(result.output.rstrip(), 2000), "  "))
        if judgement.advice:
            self.screen.line((judgement.advice, "yellow"))
        self.screen.line("verdict: ", (judgement.verdict, VERDICT_STYLES[judgement.verdict]))
        if proof := proof_line(judgement):
            self.screen.line("proof: ", (proof[0], TONE_STYLES[proof[1]]))
        for one in case_classes(judgement):
            self.screen.line(f"{one.text}: {some(one.ids)}")

    def _apply(self, rest: str) -> None:
        if rest not in ("", "--force", "force"):
            raise InputError("/apply takes only --force. For a branch, use `loopbox apply --branch` after /quit.")
        if done := self.chat.apply(self.deadline, force=bool(rest)):
            show_delivered(self.screen, done, self.chat.run.ledger)
        else:
            self.screen.line("There is nothing new to apply.")

    def _run(self, command: str) -> None:
        output = self.chat.run_command(command, self.deadline)
        for text in filter(str.strip, (output.stdout, output.stderr)):
            self.screen.line(text)
        if output.exit_code or output.status[1:]:
            self.screen.line(("\n".join(output.status), "red"))

    def _sync(self) -> None:
        if paths := self.chat.sync(self.deadline):
            self.screen.line(
                f"Took in your changes to {some(paths, 10)}. The patch is now against your files as they are."
            )
        else:
            self.screen.line("You have changed nothing in your checkout, so there is nothing to take in.")

    def _undo(self) -> None:
        instruction = self.chat.undo()
        self.screen.line(f"Undone: {one_line(instruction)}" if instruction else "There is nothing to undo.")
        if instruction and self.chat.applied.data:
            self.screen.line(("Your checkout stays as it is until the next /apply.", "dim"))

    def _compact(self, focus: str) -> None:
        if self.chat.compact(focus, self.deadline):
            self.screen.line(f"Compacted. {self._context()}")
        else:
            self.screen.line("The history is too short to gain from that.")

    def _cost(self) -> None:
        transcript = self.chat.run.transcript
        usage = transcript.usage
        about = "about " if usage.estimated else ""
        cost = "price unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
        self.screen.line(
            f"{count(transcript.total_turns, 'turn')}, {about}{usage.input_tokens:,} tokens in "
            f"({usage.cached_tokens:,} cached), {usage.output_tokens:,} out, {cost}. {self._context()}"
        )

    def _context(self) -> str:
        transcript = self.chat.run.transcript
        size = tokens.of_page(transcript.page()) if transcript.opened else 0
        return f"The context holds about {size:,} of {self.chat.budget:,} tokens."

    def _help(self) -> None:
        for usage, meaning in USAGE.items():
            self.screen.line((f"{usage:<18}", "bold"), meaning)
        self.screen.line("Ctrl-C stops the work in progress. Alt-Enter starts a new line.")
