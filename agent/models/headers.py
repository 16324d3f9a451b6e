"""Headers that the user adds to requests: in the settings, or in the variables that a vendor documents."""

import os
import re
from collections.abc import Mapping

from loopbox.base.errors import InputError

_ACCOUNT_HEADERS = {
    "ANTHROPIC": {},
    "OPENAI": {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"},
}


def check_headers(headers: Mapping[str, str], setting: str) -> None:
    """A wrong name is not quoted: it may be a whole header, with its key."""
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise InputError(
                f"The name of a header in {setting} may hold only letters, digits and hyphens.", setting=setting
            )
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"The value of {name} in {setting} must be one line of plain ASCII.", setting=setting)


def vendor_headers(vendor: str) -> dict[str, str]:
    given = {variable: [(name, os.environ.get(variable, ""))] for variable, name in _ACCOUNT_HEADERS[vendor].items()}
    custom = f"{vendor}_CUSTOM_HEADERS"
    given[custom] = re.findall(r"^(.*?):(.*)", os.environ.get(custom, ""), re.M)
    headers: dict[str, str] = {}
    for variable, pairs in given.items():
        found = {name.strip(): value.strip() for name, value in pairs if value.strip()}
        check_headers(found, variable)
        headers |= found
    return headers
