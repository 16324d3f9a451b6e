"""Read the files that users write: text in any usual encoding, and YAML, TOML or JSON.

Every fault in a file is a DocumentError that names the file and, where it has one, the line. In YAML a plain scalar
stays the text that was typed, null apart, so `true`, `off`, `1.10` and `007` mean what the field that takes them says.
Where no field says, as inside `extra_body`, `typed` gives what YAML itself means.
"""

from .errors import DocumentError
from .formats import load, parse
from .limits import MB
from .text import decode, read_stdin, read_text
from .validation import explain, unknown_key
from .yaml_values import line_of, typed

__all__ = [
    "MB",
    "DocumentError",
    "decode",
    "explain",
    "line_of",
    "load",
    "parse",
    "read_stdin",
    "read_text",
    "typed",
    "unknown_key",
]
