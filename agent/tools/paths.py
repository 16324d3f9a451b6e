"""A path of the model's, as the box's shell is to read it."""

import re
import shlex

_HOME = re.compile(r"~[\w.-]*(?:/|\Z)", re.ASCII)


def shell_word(path: str) -> str:
    """Only a leading `~` is left for the shell to expand. No path is taken for an option."""
    if home := _HOME.match(path):
        rest = path[home.end() :]
        return home[0] + (shlex.quote(rest) if rest else "")
    return shlex.quote(path if path.startswith("/") else f"./{path}")
