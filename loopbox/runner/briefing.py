"""The opening of a conversation: the system prompt, the task, and what is known so far, sized to the window."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from loopbox.agent import prompts
from loopbox.agent.compaction import fitted
from loopbox.agent.events import Opened, Prompted
from loopbox.agent.messages import ToolSpec
from loopbox.agent.model import Remark
from loopbox.base.errors import InputError
from loopbox.base.text import count, one_line, readable
from loopbox.checks.results import Judgement
from loopbox.record.events import Inputs, Listen
from loopbox.settings import documents
from loopbox.settings.job import Job
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch


@dataclass(frozen=True)
class Briefing:
    job: Job
    inputs: Inputs
    baseline: Baseline
    workdir: str
    protected: tuple[str, ...]
    services: tuple[str, ...]
    repository_notes: str
    attended: bool
    mask: Callable[[str], str]

    def opening(self, task: str, tools: tuple[ToolSpec, ...], budget: int, same_attempt: bool) -> Opened:
        return Opened(prompts.system(self._situation(budget)), tools, self.mask(task), same_attempt)

    def state_of_things(self, judgement: Judgement, patch: Patch, budget: int) -> Prompted:
        """Apart from the task, so that compaction can fold it once it is out of date."""
        listing = f"The workspace has:\n{fitted(_listing(sorted(self.baseline.paths())), budget // 20)}"
        return Prompted("\n\n".join([listing, *_progress(judgement, patch, budget)]))

    def assignment(self, task: str, judgement: Judgement, patch: Patch, budget: int) -> str:
        """It begins with "Task:", since agents take a text that begins with `/` or `!` for one of their commands."""
        parts = [f"Task: {task}", prompts.conditions(self._situation(budget)), *_progress(judgement, patch, budget)]
        return self.mask("\n\n".join(parts))

    def _situation(self, budget: int) -> prompts.Situation:
        job = self.job
        checks = [f"{one.id} (hidden)" if one.hidden else one_line(one.command, 200) for one in self.inputs.checks]
        network = f"network access only to {', '.join(job.allow_host)}" if job.allow_host else "no network"
        return prompts.Situation(
            workdir=self.workdir,
            network="network access" if job.network == "open" else network,
            command_timeout=job.command_timeout,
            checks=tuple(checks[:10]),
            services=self.services,
            protected=self.protected,
            new_dependencies="new-dependencies" in job.accept,
            read_only=job.read_only,
            attended=self.attended,
            repository_notes=fitted(self.mask(self.repository_notes), budget // 8),
            user_rules=self.inputs.instructions,
        )


def _progress(judgement: Judgement, patch: Patch, budget: int) -> Iterator[str]:
    if patch.changes:
        changed = fitted(one_line(", ".join(patch.paths), 2000), budget // 20)
        yield f"An earlier attempt changed {changed} (see `git diff`). Go on from there."
    if judgement.verdict == "failed":
        yield f"The checks fail now:\n{fitted(judgement.feedback, budget // 5)}"
    elif judgement.results:
        yield "The checks pass now, and must still pass."


def repository_notes(baseline: Baseline, emit: Listen) -> str:
    """These are not the user's input, so the run goes on without a file that cannot be read."""
    for name in ("AGENTS.md", "CLAUDE.md"):
        try:
            if data := baseline.file(name):
                return readable(documents.decode(data, f"The repository's {name}")[:200_000]).strip()
        except InputError as error:
            emit(Remark(f"{error} The model is not shown it."))
    return ""


def _listing(paths: list[str], most: int = 60) -> str:
    """Every file of a small project. Of a large one, the top level."""
    if len(paths) > most:
        sizes = Counter("".join(path.partition("/")[:2]) for path in paths)
        paths = [f"{name} ({count(size, 'file')})" if name[-1] == "/" else name for name, size in sizes.items()]
    more = [f"and {len(paths) - most} more"] if len(paths) > most else []
    return "\n".join([*(one_line(path, 120) for path in paths[:most]), *more]) or "no files"
