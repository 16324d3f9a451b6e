"""Until the last importer has moved to `endpoint`."""

from .endpoint import KEY_VARIABLES, PREFIXES

__all__ = ["KEY_VARIABLES", "PREFIXES"]
