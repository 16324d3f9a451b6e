"""Git's files, written directly: loose objects, a pack without deltas, and an index.

That keeps content away from git's attributes and filters, and makes a checkout cost no process. The formats are
those of gitformat-pack(5) and gitformat-index(5), with SHA-1.
"""

import hashlib
import os
import struct
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Literal, NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.tree import CHUNK, Blob, parents

Kind = Literal["blob", "tree", "commit"]

VERBATIM = b"* -text -eol -filter -ident -working-tree-encoding\n"
"""As info/attributes, this outranks every attribute in the tree that would convert a file."""


class TreeEntry(NamedTuple):
    mode: int
    oid: str


Files = Mapping[str, TreeEntry]


def _header(kind: Kind, size: int) -> bytes:
    return f"{kind} {size}\0".encode()


def hash_blob(blob: Blob, deadline: Deadline, kind: Kind = "blob") -> str:
    digest = hashlib.sha1(_header(kind, blob.size), usedforsecurity=False)
    for chunk in blob.chunks:
        deadline.check()
        digest.update(chunk)
    return digest.hexdigest()


def algorithm_of(oid: str) -> str:
    return "sha256" if len(oid) == 64 else "sha1"


def object_id(blob: Blob, *, like: str) -> str:
    """A blob's id in the repository that the id `like` is from, which uses either SHA-1 or SHA-256."""
    digest = hashlib.new(algorithm_of(like), b"blob %d\0" % blob.size, usedforsecurity=False)
    for chunk in blob.chunks:
        digest.update(chunk)
    return digest.hexdigest()


def _deflate(blob: Blob, lead: bytes, level: int, write: Callable[[bytes], object]) -> Blob:
    """The same blob, written out compressed as it is read."""

    def chunks() -> Iterator[bytes]:
        deflater = zlib.compressobj(level)
        write(deflater.compress(lead))
        for chunk in blob.chunks:
            write(deflater.compress(chunk))
            yield chunk
        write(deflater.flush())

    return Blob(blob.mode, blob.size, chunks())


def inflate(path: Path, offset: int = 0) -> Iterator[bytes]:
    inflater, step = zlib.decompressobj(), 8192
    with open(path, "rb", buffering=0) as file:
        file.seek(offset)
        while not inflater.eof:
            data = inflater.unconsumed_tail or file.read(step)
            chunk = inflater.decompress(data, CHUNK)
            if not (data or chunk):
                raise zlib.error(f"{path} is cut short")
            step = min(step * 8, CHUNK)
            yield chunk


def write_loose(git_dir: Path, blob: Blob, deadline: Deadline, kind: Kind = "blob") -> str:
    descriptor, name = tempfile.mkstemp(dir=git_dir / "objects", prefix="tmp_obj_")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, 0o444)
            oid = hash_blob(_deflate(blob, _header(kind, blob.size), 1, file.write), deadline, kind)
        folder = git_dir / "objects" / oid[:2]
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
        os.replace(name, folder / oid[2:])
    except BaseException:
        os.unlink(name)
        raise
    return oid


def read_loose(git_dir: Path, entry: TreeEntry) -> Blob:
    chunks = inflate(git_dir / "objects" / entry.oid[:2] / entry.oid[2:])
    header, _, first = next(chunks).partition(b"\0")
    return Blob(entry.mode, int(header.split()[1]), chain([first], chunks))


class PackWriter:
    def __init__(self, file: IO[bytes], level: int, deadline: Deadline) -> None:
        self._file, self._level, self._deadline = file, level, deadline
        self._rows: dict[bytes, tuple[int, int]] = {}
        self._crc = 0
        self.places: dict[str, tuple[int, int]] = {}
        """For each object, where `inflate` finds it, and its size."""
        file.write(bytes(12))

    def add(self, blob: Blob, kind: Kind = "blob") -> str:
        start, self._crc = self._file.tell(), 0
        header, rest = [{"commit": 1, "tree": 2, "blob": 3}[kind] << 4 | blob.size & 15], blob.size >> 4
        while rest:
            header[-1] |= 128
            header.append(rest & 127)
            rest >>= 7
        self._write(bytes(header))
        oid = hash_blob(_deflate(blob, b"", self._level, self._write), self._deadline, kind)
        if oid in self.places:
            self._file.seek(start)
        else:
            self.places[oid] = start + len(header), blob.size
            self._rows[bytes.fromhex(oid)] = start, self._crc
        return oid

    def _write(self, data: bytes) -> None:
        self._crc = zlib.crc32(data, self._crc)
        self._file.write(data)

    def finish(self) -> bytes:
        """Seal the pack, and return its .idx file."""
        self._file.truncate()
        self._file.seek(0)
        self._file.write(struct.pack(">4sII", b"PACK", 2, len(self._rows)))
        self._file.seek(0)
        digest = hashlib.sha1(usedforsecurity=False)
        while chunk := self._file.read(CHUNK):
            self._deadline.check()
            digest.update(chunk)
        self._file.write(digest.digest())

        oids = sorted(self._rows)
        firsts = Counter(oid[0] for oid in oids)
        near, far = [], list[int]()
        for oid in oids:
            offset = self._rows[oid][0]
            near.append(offset if offset < 1 << 31 else 1 << 31 | len(far))
            if offset >= 1 << 31:
                far.append(offset)
        return _sealed(
            struct.pack(">4s257I", b"\xfftOc", 2, *accumulate(firsts[byte] for byte in range(256))),
            *oids,
            struct.pack(f">{2 * len(oids)}I{len(far)}Q", *(self._rows[oid][1] for oid in oids), *near, *far),
            digest.digest(),
        )


def _sealed(*parts: bytes) -> bytes:
    data = b"".join(parts)
    return data + hashlib.sha1(data, usedforsecurity=False).digest()


def folders_of(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        for folder in parents(path):
            if folder in found:
                break
            found.add(folder)
    return found


def write_trees(files: Files, store: Callable[[Blob], str]) -> str:
    """Hand each tree object to `store`, and return the id of the top one."""
    rows: defaultdict[str, list[tuple[bytes, bytes]]] = defaultdict(list)

    def add(path: str, mode: int, oid: str, sorts_with: bytes) -> None:
        folder, _, last = path.rpartition("/")
        name = os.fsencode(last)
        rows[folder].append((name + sorts_with, b"%o %s\0%s" % (mode, name, bytes.fromhex(oid))))

    def tree(folder: str) -> str:
        return store(Blob.of(b"".join(row for _, row in sorted(rows[folder]))))

    for path, entry in files.items():
        add(path, entry.mode, entry.oid, b"")
    for folder in sorted(folders_of(files), reverse=True):
        add(folder, 0o40000, tree(folder), b"/")
    return tree("")


def index_file(files: Files, seen: Mapping[str, os.stat_result] | None = None) -> bytes:
    """With `seen`, git knows those files to be unchanged without reading them."""
    rows = []
    for name, path in sorted((os.fsencode(path), path) for path in files):
        mode, oid = files[path]
        numbers: tuple[int, ...] = (0, 0, 0, 0, 0, 0, mode, 0, 0, 0)
        if seen and (status := seen.get(path)):
            times = (*divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9))
            numbers = (*times, status.st_dev, status.st_ino, mode, status.st_uid, status.st_gid, status.st_size)
        row = struct.pack(">10I20sH", *[n & 0xFFFFFFFF for n in numbers], bytes.fromhex(oid), min(len(name), 0xFFF))
        rows.append(row + name + bytes(8 - (len(row) + len(name)) % 8))
    return _sealed(struct.pack(">4sII", b"DIRC", 2, len(rows)), *rows)


def init_bare(git_dir: Path, algorithm: str = "sha1") -> None:
    git_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    for folder in ("objects/pack", "refs/heads", "info"):
        (git_dir / folder).mkdir(parents=True, exist_ok=True)
    version, extensions = (0, "") if algorithm == "sha1" else (1, f"[extensions]\n\tobjectformat = {algorithm}\n")
    (git_dir / "config").write_text(f"[core]\n\trepositoryformatversion = {version}\n\tbare = true\n{extensions}")
    (git_dir / "info/attributes").write_bytes(VERBATIM + b"* !diff\n")
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")


def write_commit(git_dir: Path, tree: str, deadline: Deadline) -> str:
    """The same tree always gives the same commit, so a replay sees the same `git log`."""
    who = "loopbox <loopbox@localhost> 946684800 +0000"
    text = f"tree {tree}\nauthor {who}\ncommitter {who}\n\nBaseline\n"
    return write_loose(git_dir, Blob.of(text.encode()), deadline, "commit")
