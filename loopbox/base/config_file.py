"""What settings tell the copy of a source about the files that they were read from."""

from pathlib import Path
from typing import Literal, NamedTuple

HoldsKey = Literal["no", "maybe", "yes"]


class ConfigFile(NamedTuple):
    path: Path
    holds_key: HoldsKey
