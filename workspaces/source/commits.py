"""Read the files of one commit, with its submodules, as git stores them. Nothing else of the history is touched."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import FILE, LINK, PROGRAM, Blob, Tree, parents
from loopbox.workspaces.git import Git, GitError, TooLong, records
from loopbox.workspaces.ignore import RULES_LIMIT, RuleFile, git_can_hold
from loopbox.workspaces.patch import listed
from loopbox.workspaces.store.objects import folders_of

from .listing import Committed, Listing, common_directory, repository_at
from .own_folders import own_paths_among
from .remote import fetch, submodule_url

SUBMODULE = 0o160000
_MODES = {f"{mode:o}": mode for mode in (LINK, PROGRAM, SUBMODULE)}
_BATCH_BYTES = 64 << 20
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")


class TreeRow(NamedTuple):
    name: str
    """From the top of the repository."""
    mode: int
    oid: str
    size: int
    """-1 if it is not known, as for a file that a partial clone has not fetched."""


def list_tree(
    git: Git, commit: str, paths: Sequence[str], deadline: Deadline, *, max_files: int | None, sizes: bool = True
) -> list[TreeRow]:
    """The files and submodules at or below `paths`, or all of them. Raises TooLong well past `max_files`."""
    limit = max_files and (max_files + 1000) * 1000  # A small repository can describe billions of files.
    command = ("ls-tree", "-rlz" if sizes else "-rz", "--full-tree", commit, "--", *paths)
    return [
        TreeRow(name, _MODES.get(fields[0], FILE), fields[2], int(fields[3]) if sizes and fields[3].isdecimal() else -1)
        for fields, name in records(git(*command, deadline=deadline, limit=limit))
    ]


def list_commit(
    listing: Listing,
    git: Git,
    commit: str,
    deadline: Deadline,
    *,
    prefix: str = "",
    under: str = "",
    checkout: Path | None = None,
    url: str | None = None,
) -> None:
    """Add the commit's folder `prefix` to the listing at `under`. Submodules come from `checkout`, or by `url`."""
    lead = prefix + "/" if prefix else ""
    above = [os.path.join(folder, ".gitignore") for folder in ["", *sorted(parents(prefix))]] if prefix else []
    try:
        rows = list_tree(git, commit, [lead, *above] if prefix else [], deadline, max_files=listing.max_files)
    except TooLong:
        raise listing.too_many() from None
    if prefix and not any(row.name.startswith(lead) for row in rows):
        raise InputError(f"Commit {commit[:12]} has no folder {one_line(prefix)}. Check --repo and --ref.")
    files, rule_files, submodules = {}, {}, []
    for name, mode, oid, size in rows:
        path = os.path.join(under, name[len(lead) :])
        if mode == SUBMODULE:
            submodules.append((name, path, oid))
            continue
        if size < 0:
            raise GitError("ls-tree", f"the content of {name} is missing.")
        file = Committed(git, mode, oid, size)
        if is_rule_file(name, file):
            rule_files[name] = file
        if name.startswith(lead):
            files[path] = file
    add_committed(listing, files, deadline)
    listing.rules += _rule_files(rule_files, lead, under, deadline)
    for name, path, oid in submodules:
        if _wanted(listing, path, 0):
            settings = _submodule_settings(git, commit, name, deadline) if url else {}
            # As in `git clone --recurse-submodules`. Such a submodule is often private, or huge.
            given = settings.get("update") != "none" and settings.get("url")
            address = submodule_url(url, given) if url and given else None
            _list_submodule(listing, path, oid, checkout and checkout / name, address, deadline)
    if clashes := folders_of(listing.committed) & listing.committed.keys():
        raise InputError(f"Commit {commit[:12]} is malformed: {listed(clashes)} is both a file and a folder.")


def is_rule_file(path: str, file: Committed) -> bool:
    return os.path.basename(path) == ".gitignore" and file.mode != LINK and file.size <= RULES_LIMIT


def add_committed(listing: Listing, files: Mapping[str, Committed], deadline: Deadline) -> None:
    """Add those of the tracked `files` that may be copied."""

    def peek(path: str) -> bytes | None:
        found = read_committed({path: files[path]} if path in files else {}, deadline)
        return next((next(iter(blob.chunks)) for _, blob in found), None)

    listing.withhold(own_paths_among(files, peek), folders_of(files))
    for path, file in files.items():
        if _wanted(listing, path, file.mode):
            listing.committed[path] = file
            listing.count(file.size)


def _wanted(listing: Listing, path: str, mode: int) -> bool:
    return git_can_hold(path, mode) and listing.takes_tracked(path)


def _rule_files(files: Mapping[str, Committed], lead: str, under: str, deadline: Deadline) -> Iterator[RuleFile]:
    yield RuleFile(under, "", top=True)
    for name, blob in read_committed({name: files[name] for name in sorted(files, key=len)}, deadline):
        folder, text = name.removesuffix(".gitignore"), os.fsdecode(blob.read())
        yield RuleFile(os.path.join(under, folder[len(lead) :]).rstrip("/"), text, lead[len(folder) :])


def _submodule_settings(git: Git, commit: str, name: str, deadline: Deadline) -> dict[str, str]:
    text = git.line("config", "-z", "--no-includes", "--list", f"--blob={commit}:.gitmodules", deadline=deadline)
    settings = dict(line.partition("\n")[::2] for line in (text or "").split("\0"))
    keys = [key for key, value in settings.items() if key.endswith(".path") and value == name]
    section = keys[0].removesuffix("path") if keys else None
    return {key: settings[section + key] for key in ("url", "update") if section and section + key in settings}


def _list_submodule(
    listing: Listing, path: str, commit: str, checkout: Path | None, url: str | None, deadline: Deadline
) -> None:
    git = fetch(url, commit, deadline)[0] if url else checkout and repository_at(checkout)
    if not git:
        listing.empty_folders.append(path)
        listing.empty_submodules.append(path)
    elif git.commit(commit, deadline):
        list_commit(listing, git, commit, deadline, under=path, checkout=checkout, url=url)
    else:
        raise InputError(f"The submodule {one_line(path)} lacks commit {commit[:12]}. Run git fetch in it.")


def read_committed(files: Mapping[str, Committed], deadline: Deadline) -> Iterator[tuple[str, Blob]]:
    """Each blob must be read to its end before the next is taken."""
    for git, paths in _batches(files):
        with tempfile.TemporaryFile() as output:
            wanted = "".join(files[path].oid + "\n" for path in paths)
            git.write(output, "cat-file", "--batch", stdin=wanted.encode(), deadline=deadline)
            for path in paths:
                output.readline()
                yield path, Blob.from_file(output, files[path].size, files[path].mode)
                output.readline()


def _batches(files: Mapping[str, Committed]) -> list[tuple[Git, list[str]]]:
    batches: list[tuple[Git, list[str]]] = []
    size = 0
    for path, file in files.items():
        if not batches or batches[-1][0] is not file.git or size > _BATCH_BYTES:
            batches.append((file.git, []))
            size = 0
        batches[-1][1].append(path)
        size += file.size
    return batches


def read_listed(listing: Listing, deadline: Deadline) -> Iterator[tuple[str, Blob]]:
    """The listing's committed files. An LFS pointer gives way to its content, if the repository has that."""
    for path, blob in read_committed(listing.committed, deadline):
        if blob.size < 200 and (pointer := _LFS_POINTER.fullmatch(blob.read())):
            oid = pointer[1].decode()
            with (
                Tree(common_directory(listing.committed[path].git)) as tree,
                tree.blob(f"lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}") as real,
            ):
                if real and real.mode != LINK:
                    listing.count(real.size)
                    yield path, Blob(blob.mode, real.size, real.chunks)
                    continue
        yield path, blob
