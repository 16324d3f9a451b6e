"""TOML, under a document's limits."""

from typing import Any

from loopbox.base.toml import LONGEST_WORD, QUOTED, TomlTooCostly, load_toml

from .errors import DocumentError
from .limits import DocumentLimits


def read_toml(text: str, limits: DocumentLimits) -> Any:
    """Raises ValueError for a fault."""
    limits.check_items(text, ",[{.\n", QUOTED)
    try:
        return load_toml(text, limits.depth, limits.items)
    except TomlTooCostly as error:
        if error.limit == "word":
            problem = f"has a number or key of more than {LONGEST_WORD:,} characters. Put it in quotes."
            raise DocumentError(limits.name, "too_large", problem) from None
        raise (limits.too_deep() if error.limit == "depth" else limits.too_many_items()) from None
