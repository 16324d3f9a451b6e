"""What is in a volume, as `find` and `stat` tell it. No path that comes out can lead outside the workspace."""

import stat
from dataclasses import dataclass

from loopbox.base.errors import SandboxError

# A name may hold any byte, but no path holds two slashes running.
LIST = "date +%s// && find . -exec stat -c '%f %s %Z %i %z/%n//' {} +"


@dataclass(frozen=True)
class FileState:
    mode: int
    size: int
    stamp: bytes | None
    """Differs after any change. None if that cannot be promised."""


def parse_listing(text: bytes) -> dict[bytes, FileState]:
    """Folders, files and links, by their path from the workspace's root. Parents come before their children."""
    now, *records = text.split(b"//\n")[:-1] or [b""]
    found: dict[bytes, FileState] = {}
    folders: set[bytes] = set()
    try:
        for record in records:
            facts, _, name = record.partition(b"/")
            mode, size, changed, stamp = facts.split(b" ", 3)
            # Where `stat` shows whole seconds, a file that changed in this one may change again unseen.
            unsure = b".000000000" in stamp and int(changed) >= int(now)
            entry = FileState(int(mode, 16), int(size), None if unsure else stamp)
            parent, _, last = name.rpartition(b"/")
            if name == b".":
                folders.add(name)
            elif parent in folders and last not in (b"", b".", b"..") and b"\0" not in last:
                if stat.S_ISDIR(entry.mode):
                    folders.add(name)
                if stat.S_IFMT(entry.mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                    found[name[2:]] = entry
    except ValueError:
        folders.clear()
    if not folders:
        raise SandboxError("Could not list the workspace's volume. The image needs find, stat and tar.")
    return found
