"""Turn the names in a patch into paths in the source.

A patch may label its two sides, as in a/ and b/, or old/ and new/. Once the labels are off, all of its names start
from one folder. No name is ever fitted to the source by itself: that would edit another file of the same name.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import stays_inside
from loopbox.workspaces.store.objects import Files, folders_of

from . import listed
from .diffs import NEW_FILE, Section


class OutsideSource(InputError):
    def __init__(self, paths: Collection[str], prefix: str) -> None:
        super().__init__(
            f"The patch was made at the top of the repository, and also changes {listed(paths)}, outside "
            f"{one_line(prefix, 200)}. Give --repo the top, or make the patch again for that folder alone."
        )
        self.paths = tuple(sorted(paths))


def placed(sections: Sequence[Section], files: Files, prefix: str = "") -> list[Section]:
    """`prefix` leads from the top of the repository to a source that is a subfolder."""
    folders, lead = folders_of(files), prefix + "/"
    from_top = {lead + path: entry for path, entry in files.items()} if prefix else {}
    readings = [_label_depths(sections, folders), [0] * len(sections)]
    if all(section.move or "/" in section.paths[-1] for section in sections):
        readings.insert(1, [1] * len(sections))
    choices = []
    for depths in readings:
        here = [at_depth(section, depth, files) for section, depth in zip(sections, depths, strict=True)]
        choices.append((sum(section.old in files for section in here), False, here))
        if prefix and any(path.startswith(lead) for section in here for path in section.paths):
            top = [at_depth(section, depth, from_top) for section, depth in zip(sections, depths, strict=True)]
            # A project often has a package of its own name, and then its names may be read either way.
            if prefix not in folders or _fit(top, from_top) > _fit(here, files):
                choices[-1] = (sum(section.old in from_top for section in top), True, top)
    _, is_from_top, chosen = max(choices, key=lambda choice: choice[0])
    if not is_from_top:
        return chosen
    if outside := {path for section in chosen for path in section.paths if not path.startswith(lead)}:
        raise OutsideSource(outside, prefix)
    return [replace(s, old=s.old and s.old[len(lead) :], new=s.new and s.new[len(lead) :]) for s in chosen]


def _label_depths(sections: Sequence[Section], folders: Collection[str]) -> list[int]:
    """How many leading folders of each section are labels. Parts that different programs wrote have different ones."""
    labels = {
        tuple(name.split("/")[: section.labels]) for section in sections if section.labels for name in section.paths
    }
    lengths = {len(label) for label in labels}
    none_shown = all(section.labels is None for section in sections)

    def longest(names: tuple[str, ...]) -> int:
        return max((n for n in lengths if n < len(names) and names[:n] in labels), default=0)

    def depth(section: Section) -> int:
        names = tuple(section.paths[-1].split("/"))
        if section.move:  # Git writes these names without its own label, and `at_depth` allows for that.
            return max((n for n in lengths if ("b", *names)[:n] in labels), default=1 + longest(names))
        usual = section.labels is None and names[0] in ("a", "b") and (none_shown or names[0] not in folders)
        return longest(names) or int(usual)

    return [depth(section) for section in sections]


def _fit(sections: Sequence[Section], files: Files) -> tuple[int, int]:
    """How many sections find their file or their folder, and how many find the very content that they were made for."""
    folders = {"", *folders_of(files)}
    found = exact = 0
    for section in sections:
        if section.old is None:
            found += section.paths[0].rpartition("/")[0] in folders and section.new not in files
        elif entry := files.get(section.old):
            found += 1
            made_for = re.search(rb"^index ([0-9a-f]+)", b"".join(section.meta), re.MULTILINE)
            exact += bool(made_for and entry.oid.startswith(made_for[1].decode()))
    return found, exact


def at_depth(section: Section, depth: int, files: Collection[str] = ()) -> Section:
    def strip(name: str) -> str:
        names = name.split("/")
        dropped = min(max(0, depth - bool(section.move)), len(names) - 1)
        # A way out of the tree stays visible, unless it only says where the two copies were kept.
        if (not names[0] or ".." in names[:dropped]) and not (dropped and dropped == section.labels):
            return name
        return "/".join(part for part in names[dropped:] if part not in (".", ""))

    old, new = (None if name is None else strip(name) for name in (section.old, section.new))
    if old is None or new is None or section.move:
        return replace(section, old=old, new=new)
    # `diff -u x.orig x` and `diff -u x x.new` are both about x.
    path = old if old in files and (new not in files or new.startswith(old)) and stays_inside(new) else new
    if path not in files and not section.from_git and section.body[0].startswith(b"@@ -0,0 "):
        return replace(section, old=None, new=path, meta=(NEW_FILE,))
    return replace(section, old=path, new=path)
