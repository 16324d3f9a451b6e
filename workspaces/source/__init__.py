"""Where a workspace comes from, and which of its files are copied. A source is only ever read."""

from .branch import check_branch, diff_from
from .remote import is_url
from .source import Origin, Source, check_source, list_source
from .state import source_state

__all__ = ["Origin", "Source", "check_branch", "check_source", "diff_from", "is_url", "list_source", "source_state"]
