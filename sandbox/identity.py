"""Who a box's commands run as, and the account files that give that uid a name."""

import os
from dataclasses import dataclass

from loopbox.base.errors import InputError

from .environment import HOME
from .policy import Policy

UNPRIVILEGED = 65532
_MAX_ID = 2**31 - 1


@dataclass(frozen=True)
class Identity:
    uid: int
    gid: int

    def __str__(self) -> str:
        return f"{self.uid}:{self.gid}"


@dataclass(frozen=True)
class Accounts:
    """An image's /etc/passwd and /etc/group."""

    passwd: str
    group: str

    def identity(self, policy: Policy, *, shifts_uids: bool = False) -> Identity:
        """An engine that `shifts_uids` knows only 65,536 of them, and mounts no folder that the caller's would suit."""
        if policy.installer:
            return Identity(0, 0)
        if policy.user is None:
            uid, gid = os.getuid(), os.getgid()
            usable = uid and not (shifts_uids and max(uid, gid) > UNPRIVILEGED)
            return Identity(uid, gid) if usable else Identity(UNPRIVILEGED, UNPRIVILEGED)
        user, _, group = policy.user.partition(":")
        uid = _number(user, self.passwd, "user")
        if group:
            return Identity(uid, _number(group, self.group, "group"))
        own = [row[3] for row in _rows(self.passwd) if row[2] == str(uid) and row[3].isdecimal()]
        return Identity(uid, int(own[0]) if own else uid)

    def home(self, identity: Identity) -> str | None:
        """None if the image has no such user, or gives it no home of its own."""
        homes = (row[5] for row in _rows(self.passwd) if row[2] == str(identity.uid) and row[5:])
        return next((home for home in homes if home.strip("/") and home not in (HOME, "/nonexistent")), None)

    def additions(self, identity: Identity) -> dict[str, str]:
        """The files, by their name in /etc, that need a line for `identity`."""
        user = "loopbox" if identity.uid else "root"
        wanted = {
            "passwd": (self.passwd, identity.uid, f"{user}:x:{identity}::{HOME}:/bin/sh\n"),
            "group": (self.group, identity.gid, f"{user}:x:{identity.gid}:\n"),
        }
        return {
            name: "".join(f"{old}\n" for old in text.splitlines()) + line
            for name, (text, number, line) in wanted.items()
            if not any(row[2] == str(number) for row in _rows(text))
        }


def _rows(text: str) -> list[list[str]]:
    return [row for line in text.splitlines() if len(row := line.split(":")) >= 4 and row[2].isdecimal()]


def _number(name: str, text: str, kind: str) -> int:
    if name.isdecimal() and int(name) <= _MAX_ID:
        return int(name)
    for row in _rows(text):
        if row[0] == name:
            return int(row[2])
    if name == "root":
        return 0
    raise InputError(f"The image has no {kind} {name!r}. Give --user a name that it has, or a uid.")
