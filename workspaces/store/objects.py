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
from contextlib import contextmanager
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Literal, NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.tree import CHUNK, Blob

Kind = Literal["blob", "tree", "commit"]

VERBATIM = b"* -text -eol -filter -ident -working-tree-encoding\n"
"""As info/attributes, this outranks every attribute in the tree that would convert a file."""
_PACK_TYPES = {"commit": 1, "tree": 2, "blob": 3}
_INDEX_NUMBERS = struct.Struct(">10I")
_32_BITS = 0xFFFFFFFF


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


def inflate(path: Path | str, offset: int = 0) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        yield from inflate_at(file.fileno(), offset)


def inflate_at(descriptor: int, offset: int) -> Iterator[bytes]:
    inflater, step = zlib.decompressobj(), 8192
    while not inflater.eof:
        if not (data := inflater.unconsumed_tail):
            offset += len(data := os.pread(descriptor, step, offset))
        chunk = inflater.decompress(data, CHUNK)
        if not (data or chunk):
            raise zlib.error("a stored file is cut short")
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


def loose_object(blob: Blob, kind: Kind) -> tuple[str, bytes]:
    """Its id, and the content of its file."""
    data = _header(kind, blob.size) + blob.read()
    return hashlib.sha1(data, usedforsecurity=False).hexdigest(), zlib.compress(data, 1)


def read_loose(git_dir: Path, entry: TreeEntry) -> Blob:
    chunks = inflate(git_dir / "objects" / entry.oid[:2] / entry.oid[2:])
    header, _, first = next(chunks).partition(b"\0")
    return Blob(entry.mode, int(header.split()[1]), chain([first], chunks))


class PackWriter:
    def __init__(self, file: IO[bytes], level: int, deadline: Deadline) -> None:
        self._file, self._level, self._deadline = file, level, deadline
        self._rows: dict[bytes, tuple[int, int]] = {}
        self.places: dict[str, tuple[int, int]] = {}
        """For each object, where `inflate` finds it, and its size."""
        self._end = file.write(bytes(12))

    def add(self, blob: Blob, kind: Kind = "blob") -> str:
        header, rest = bytearray([_PACK_TYPES[kind] << 4 | blob.size & 15]), blob.size >> 4
        while rest:
            header[-1] |= 128
            header.append(rest & 127)
            rest >>= 7
        start, data, crc = self._end, bytes(header), 0
        digest, deflater = hashlib.sha1(_header(kind, blob.size), usedforsecurity=False), self._deflater(blob.size)
        for chunk in blob.chunks:
            self._deadline.check()
            digest.update(chunk)
            if len(data := data + deflater.compress(chunk)) > CHUNK:
                data, crc = b"", self._write(data, crc)
        crc = self._write(data + deflater.flush(), crc)
        if (oid := digest.hexdigest()) in self.places:
            self._end = self._file.seek(start)
        else:
            self.places[oid] = start + len(header), blob.size
            self._rows[digest.digest()] = start, crc
        return oid

    def _deflater(self, size: int) -> "zlib._Compress":
        """Most of a small file's time would go into clearing tables that it cannot fill."""
        bits = min(max(size.bit_length() + 1, 9), 15)
        return zlib.compressobj(self._level, zlib.DEFLATED, bits, min(bits - 6, 8))

    def _write(self, data: bytes, crc: int) -> int:
        self._end += self._file.write(data)
        return zlib.crc32(data, crc)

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


@contextmanager
def writing_pack(stem: Path, level: int, deadline: Deadline) -> Iterator[PackWriter]:
    """Its two files are `stem` with the suffixes that git expects. They may not have reached the disk yet."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with stem.with_suffix(".pack").open("w+b", buffering=1 << 18) as file:
        pack = PackWriter(file, level, deadline)
        yield pack
        stem.with_suffix(".idx").write_bytes(pack.finish())


def _sealed(*parts: bytes) -> bytes:
    data = b"".join(parts)
    return data + hashlib.sha1(data, usedforsecurity=False).digest()


def folders_of(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    level = paths
    while level := {path.rpartition("/")[0] for path in level} - found - {""}:
        found.update(level)
    return found


def write_trees(files: Files, store: Callable[[Blob], str]) -> str:
    """Hand each tree object to `store`, and return the id of the top one."""
    return {folder: store(blob) for folder, blob in tree_objects(files).items()}[""]


def tree_objects(files: Files) -> dict[str, Blob]:
    """By folder. The top one is that of the empty name."""
    rows: defaultdict[str, list[tuple[bytes, bytes]]] = defaultdict(list)
    trees, endless = {}, Deadline()

    def add(path: str, mode: int, oid: str, sorts_with: bytes) -> None:
        folder, _, last = path.rpartition("/")
        name = os.fsencode(last)
        rows[folder].append((name + sorts_with, b"%o %s\0%s" % (mode, name, bytes.fromhex(oid))))

    for path, (mode, oid) in files.items():
        add(path, mode, oid, b"")
    for folder in [*sorted(folders_of(files), reverse=True), ""]:
        trees[folder] = Blob.of(b"".join([row for _, row in sorted(rows.pop(folder, ()))]))
        if folder:
            add(folder, 0o40000, hash_blob(trees[folder], endless, "tree"), b"/")
    return trees


def index_file(files: Files) -> bytes:
    return index_of({path: index_row(path, entry) for path, entry in files.items()})


def index_of(rows: Mapping[str, bytes]) -> bytes:
    return _sealed(struct.pack(">4sII", b"DIRC", 2, len(rows)), *sorted(rows.values(), key=lambda row: row[62:]))


def index_row(path: str, entry: tuple[int, str], seen: os.stat_result | None = None) -> bytes:
    """With `seen`, git knows the file to be unchanged without reading it."""
    name, (mode, oid) = os.fsencode(path), entry
    _, inode, device, _, user, group, size, _, modified, changed = seen or (0,) * 10
    times = (changed, seen.st_ctime_ns % 10**9, modified, seen.st_mtime_ns % 10**9) if seen else (0, 0, 0, 0)
    numbers = _INDEX_NUMBERS.pack(*times, device & _32_BITS, inode & _32_BITS, mode, user, group, size & _32_BITS)
    return numbers + bytes.fromhex(oid) + min(len(name), 0xFFF).to_bytes(2) + name + bytes(8 - (62 + len(name)) % 8)


def init_bare(git_dir: Path, algorithm: str = "sha1") -> None:
    git_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    for folder in ("objects/pack", "refs/heads", "info"):
        (git_dir / folder).mkdir(parents=True, exist_ok=True)
    version, extensions = (0, "") if algorithm == "sha1" else (1, f"[extensions]\n\tobjectformat = {algorithm}\n")
    (git_dir / "config").write_text(f"[core]\n\trepositoryformatversion = {version}\n\tbare = true\n{extensions}")
    (git_dir / "info/attributes").write_bytes(VERBATIM + b"* !diff\n")
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")


def write_commit(git_dir: Path, tree: str, deadline: Deadline) -> str:
    return write_loose(git_dir, commit_object(tree), deadline, "commit")


def commit_object(tree: str) -> Blob:
    """The same tree always gives the same commit, so a replay sees the same `git log`."""
    who = "loopbox <loopbox@localhost> 946684800 +0000"
    return Blob.of(f"tree {tree}\nauthor {who}\ncommitter {who}\n\nBaseline\n".encode())
