"""The one rule for what is copied into a box. It reads nothing: callers hand it the facts about each path.

The first of these that fits a path decides:

1. Excluded paths, and folders that loopbox wrote, are never copied.
2. The run's config files that hold a key are withheld, unless `--include` names them.
3. What git tracks is copied. A credential counts as tracked only if git has content for it.
4. Credentials, and config files that may hold a key, are withheld, unless `--include` names them.
5. What `--include` matches is copied.
6. Caches, other config files and what the project ignores stay out. What only the user's own ignore file matches is
   withheld.

The user is told of what is withheld, since they may expect it in the box.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from loopbox.base.config_file import HoldsKey
from loopbox.workspaces.ignore import NO_CACHES, Caches, match

from .credentials import is_credential, lies_in_credentials
from .own_folders import Peek

Verdict = Literal["copied", "ignored", "withheld"]

_WIDE_GLOB = re.compile(r"[*?.]*|\*+\.[\w*]+")


class Standing(NamedTuple):
    """What is known of an untracked path. A folder hands its own down to all that it holds."""

    ignored: bool = False
    ignored_by_user: bool = False
    secret: bool = False
    included: bool = False
    named: bool = False
    """Included by a glob that cannot have matched it by accident."""

    @property
    def verdict(self) -> Verdict:
        if self.named or (self.included and not self.secret):
            return "copied"
        if self.ignored and not self.included:
            return "ignored"
        return "withheld" if self.secret or self.ignored_by_user else "copied"


@dataclass(frozen=True)
class Selection:
    """Paths are relative to the source."""

    include: tuple[str, ...] = ()
    excluded: frozenset[str] = frozenset()
    config_files: Mapping[str, HoldsKey] = field(default_factory=dict)
    personal: bool = True
    """False for a folder that is not the user's, where none of their credentials can lie."""
    caches: Caches = NO_CACHES

    def tracked(self, path: str) -> Verdict:
        if f"{path}/".startswith(self._excluded_leads):
            return "ignored"
        holds_key = self.config_files.get(path) == "yes"
        return "withheld" if holds_key and not match(self._naming_globs, path, False) else "copied"

    def untracked(
        self,
        path: str,
        is_folder: bool,
        above: Standing,
        peek: Peek,
        *,
        ignored: bool | None = None,
        ignored_by_user: bool = False,
    ) -> Standing:
        """`ignored` is None if no rule of the project matches. Only then has the user's own file a say, as in git."""
        if path in self.excluded:
            return Standing(ignored=True)
        standing = Standing(
            above.ignored
            or bool(ignored)
            or self.caches.never_copied(path, is_folder)
            or self.config_files.get(path) == "no",
            above.ignored_by_user or (ignored is None and ignored_by_user),
            above.secret,
            above.included or bool(self.include and match(self._globs, path, is_folder)),
            above.named,
        )
        in_doubt = not standing.secret and (is_folder or standing.verdict != "ignored")
        if in_doubt and self._is_secret(path, is_folder, peek):
            standing = standing._replace(secret=True)
        if standing.secret and match(self._naming_globs, path, is_folder):
            return standing._replace(named=True)
        return standing

    def _is_secret(self, path: str, is_folder: bool, peek: Peek) -> bool:
        may_hold_key = self.config_files.get(path, "no") != "no"
        return may_hold_key or (self.personal and is_credential(path, is_folder, lambda: peek(path)))

    @cached_property
    def _excluded_leads(self) -> tuple[str, ...]:
        return tuple(f"{path}/" for path in self.excluded)

    @cached_property
    def _globs(self) -> str:
        return "\n".join("/" + glob[2:] if glob.startswith("./") else glob for glob in self.include)

    @cached_property
    def _naming_globs(self) -> str:
        return "\n".join(glob for glob in self._globs.split("\n") if glob.startswith("!") or not _is_wide(glob))


class FirstReleaseSelection(Selection):
    """Release 0.1 knew one kind of secret: whatever has a name that starts with `.env`."""

    def _is_secret(self, path: str, is_folder: bool, peek: Peek) -> bool:
        return path.rpartition("/")[2].startswith(".env")

    @cached_property
    def _naming_globs(self) -> str:
        return "\n".join(glob for glob in self._globs.split("\n") if ".env" in glob)


def _is_wide(glob: str) -> bool:
    """`data/**` and `*.json` may match a credential by accident. `*.pem` and `.aws/*` are meant to."""
    path = glob.strip("/")
    return bool(_WIDE_GLOB.fullmatch(path.rpartition("/")[2])) and not lies_in_credentials(path)
