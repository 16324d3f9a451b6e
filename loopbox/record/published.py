"""What `publish` has done, in a run's or a batch's folder. A line is whole in itself, and the last for a branch wins.

The remote and the forge have the last word. So a line that a kill kept from being written costs only a little work.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from loopbox.workspaces.patch import Patch

PUBLISHED = "published.jsonl"
State = Literal["unpublished", "pushed", "open", "merged", "closed"]
PublishedState = Literal[State, "earlier"]
"""`earlier`: the run has changed its patch since."""


class Publication(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    job: str
    name: str
    """As --branch gave it. `branch` may have the job's name too."""
    branch: str
    state: State = "unpublished"
    remote: str = ""
    base: str = ""
    title: str | None = None
    message: str | None = None
    """These two as they were last given."""
    patch: str = ""
    """The digest of the job's patch when it was last pushed."""
    commit: str = ""
    made_of: str = ""
    """A digest of all that decides that commit."""
    pushed_to: str = ""
    checked: dict[str, str] = {}
    """The run that passed the patch on a base that had moved, by the commit's tree."""
    repaired: dict[str, str] = {}
    """The run that takes the place of the job's, by the digest of the job's patch."""
    report: str = ""
    """The run that vouches for `commit`."""
    number: int | None = None
    url: str | None = None
    titled: str = ""
    described: str = ""
    added: str = ""
    """Digests of the title, of all the words, and of the labels and reviewers, that the pull request was last given."""
    conflicts: bool | None = None
    ci: Literal["passing", "failing", "pending"] | None = None
    problem: str | None = None

    @property
    def standing(self) -> str:
        """The state, or what keeps an open one from being merged."""
        if self.state != "open":
            return self.state
        return "conflicting" if self.conflicts else "failing" if self.ci == "failing" else "open"


def read_published(folder: Path) -> dict[tuple[str, str], Publication]:
    """By the name of the branch, and the job."""
    found = {}
    with suppress(FileNotFoundError), (folder / PUBLISHED).open("rb") as file:
        for line in file:
            with suppress(ValidationError):  # Torn by a kill or a full disk.
                one = Publication.model_validate_json(line)
                found[one.name, one.job] = one
    return found


def published_state(folder: Path, patch: bytes) -> PublishedState | None:
    """How far this patch of the run in `folder` has got, on the branch where it has got furthest."""
    pushed = [one for one in read_published(folder).values() if one.state != "unpublished"]
    digest = Patch(patch).digest
    states = {one.state for one in pushed if one.patch == digest}
    furthest_first: tuple[State, ...] = ("merged", "open", "pushed", "closed")
    return next((state for state in furthest_first if state in states), "earlier" if pushed else None)


def totals_text(publications: Iterable[Publication]) -> str:
    counts = Counter(one.standing for one in publications)
    return ", ".join(f"{number:,} {standing}" for standing, number in counts.most_common())
