"""The tools that read and change files. They work through the box, so a link leads only to what the box can see."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from loopbox.agent.excerpts import excerpt
from loopbox.base.deadline import Deadline
from loopbox.base.elision import elisions
from loopbox.base.text import count
from loopbox.sandbox.box import KEEP, Box, Result

from .editing import edit
from .patching import parse, patched
from .paths import shell_word
from .rewriting import as_shown, require_text, rewrite
from .tool import CannotRun

LARGEST_EDIT = 10_000_000
_FILE_TIMEOUT = 60
_IS_FOLDER = 10

_REGULAR = """
[ -e "$p" ] || { echo "no such file" >&2; exit 1; }
[ -f "$p" ] || { echo "not a regular file" >&2; exit 1; }
"""
# Four figures go to stderr: line ends, bytes, whether the last byte ends a line, and NULs near the start.
_READ = f"""
if [ -d "$p" ]; then ls -1Ap "$p/" | wc -l >&2; ls -1Ap "$p/" | window; exit {_IS_FOLDER}; fi {_REGULAR}
exec 3<"$p"
echo $(wc -lc <"$p") $(tail -c 1 "$p" | wc -l) $(head -c 8000 "$p" | LC_ALL=C tr -cd '\\000' | wc -c) >&2
window <&3
"""
# The content goes to a new file, which takes the old one's place only once it is whole.
_WRITE = """
[ ! -e "$p" ] || [ -f "$p" ] || { echo "not a regular file" >&2; exit 1; }
[ ! -e "$p" ] || [ -w "$p" ] || { echo "not writable" >&2; exit 1; }
if [ -L "$p" ]; then p=$(readlink -f "$p" && echo x) || { echo "a broken link" >&2; exit 1; }; p=${p%?x}; fi
new="${p%/*}/.loopbox-writing-$$"
trap 'rm -f "$new"' EXIT
mkdir -p "${p%/*}/" && cat >"$new" && [ $(wc -c <"$new") -eq "$size" ] || { echo "nothing was changed" >&2; exit 1; }
[ ! -e "$p" ] || chmod "$(stat -c %a "$p")" "$new" && mv -f "$new" "$p"
"""


@dataclass(frozen=True)
class FileTools:
    box: Callable[[], Box]
    limit: Callable[[], int]
    mask: Callable[[str], str]

    def read_file(
        self,
        deadline: Deadline,
        path: str,
        offset: Annotated[int, "First line, from 1"] = 1,
        limit: Annotated[int | None, "Most lines to show"] = None,
    ) -> str:
        """Read a text file, or list a folder."""
        if offset < 0 or (limit is not None and limit < 1):
            raise CannotRun("offset and limit must be 1 or more.")
        first, room = max(1, offset), self.limit() - 150
        window = f"window() {{ tail -n +{first} | head -n {min(limit or room, room)} | head -c {KEEP}; }}"
        result = self._on_file(deadline, path, window + _READ, allowed=(0, _IS_FOLDER))
        figures = [int(word) for word in result.stderr.text(200).split() if word.isdigit()]
        total = figures[-1] if figures else 0
        if result.exit_code == 0 and len(figures) == 4:
            line_ends, size, ends_in_one, nuls = figures
            if nuls:
                return f"{path} is a binary (or UTF-16) file of {size:,} bytes. Inspect it with a command."
            total = line_ends + (size > 0 and not ends_in_one)
        if not total:
            return f"{path} is empty."
        if first > total:
            raise CannotRun(f"offset {first} is past the end: there are {count(total, 'line')}.")
        return excerpt(as_shown(result.stdout.head + result.stdout.tail, self.mask), first, total, room)

    def write_file(self, deadline: Deadline, path: str, content: str) -> str:
        """Create a file, or replace all of its content."""
        was = self._content_if_any(deadline, path)
        _refuse_elision(was, content.encode())
        data = rewrite(was, content, self.mask) if len(was) <= LARGEST_EDIT else content.encode()
        self._write(deadline, path, data)
        kept = "" if data == content.encode() else " The file's line ends and encoding were kept."
        return f"Wrote {count(len(data), 'byte')} to {path}.{kept}"

    def edit_file(
        self,
        deadline: Deadline,
        path: str,
        old: Annotated[str, "Exact text, with enough context to be unique"],
        new: str,
        replace_all: bool = False,
    ) -> str:
        """Replace a piece of text in a file."""
        was = self._editable(deadline, path)
        data, lines = edit(was, old, new, replace_all)
        _refuse_elision(was, data)
        self._write(deadline, path, data)
        return f"Edited {path} at line {lines[0]}" + (f" and {len(lines) - 1} more." if lines[1:] else ".")

    def insert_lines(self, deadline: Deadline, path: str, insert_line: int, insert_text: str) -> str:
        """Add text after a line."""
        was = self._editable(deadline, path)
        lines = as_shown(was).removesuffix("\n").split("\n") if was else []
        if not 0 <= insert_line <= len(lines):
            raise CannotRun(f"insert_line must be from 0 to {len(lines)}.")
        lines.insert(insert_line, insert_text.replace("\r\n", "\n").removesuffix("\n"))
        ending = "\n" if was.endswith(b"\n") or not was else ""
        self._write(deadline, path, rewrite(was, "\n".join(lines) + ending))
        return f"Edited {path} at line {insert_line + 1}."

    def apply_patch(self, deadline: Deadline, patch: str, folder: str = "") -> str:
        """Apply a patch. No file is written until every hunk has found its place."""
        contents: dict[str, bytes | None] = {}  # As the steps so far would leave them. None is a file that is gone.
        steps: list[Callable[[], object]] = []
        for file in parse(patch):
            path, target = (posixpath.join(folder, one) for one in (file.path, file.moves_to or file.path))
            read = self._content_if_any if file.action == "Add" else self._editable
            was = contents[path] if path in contents else read(deadline, path)
            if was is None and file.action != "Add":
                raise CannotRun(f"Nothing was changed: the patch has already deleted or moved {path}.")
            contents[path] = None
            if file.action == "Delete":
                steps.append(partial(self._on_file, deadline, path, 'rm -f "$p"'))
                continue
            contents[target] = data = patched(was or b"", file)
            _refuse_elision(was or b"", data)
            steps.append(partial(self._write, deadline, path, data))
            if target != path:
                move = f'mkdir -p "${{p%/*}}/" && mv -f {shell_word(path)} "$p"'
                steps.append(partial(self._on_file, deadline, target, move))
        for step in steps:
            step()
        return f"Patched {', '.join(contents)}."

    def _editable(self, deadline: Deadline, path: str) -> bytes:
        data = self._content(deadline, path, _REGULAR)
        if len(data) > LARGEST_EDIT:
            raise CannotRun(f"{path} is over {LARGEST_EDIT:,} bytes. Edit it with a command.")
        require_text(data)
        return data

    def _content_if_any(self, deadline: Deadline, path: str) -> bytes:
        return self._content(deadline, path, '[ -f "$p" ] && [ -r "$p" ] || exit 0\n')

    def _content(self, deadline: Deadline, path: str, guard: str) -> bytes:
        """Up to one byte more than `LARGEST_EDIT`."""
        read = self._on_file(deadline, path, f'{guard}head -c {LARGEST_EDIT + 1} "$p"', keep=LARGEST_EDIT + 2).stdout
        return read.head + read.tail

    def _write(self, deadline: Deadline, path: str, data: bytes) -> None:
        self._on_file(deadline, path, f"size={len(data)}{_WRITE}", stdin=data)

    def _on_file(
        self,
        deadline: Deadline,
        path: str,
        script: str,
        *,
        stdin: bytes = b"",
        keep: int = KEEP,
        allowed: tuple[int, ...] = (0,),
    ) -> Result:
        """Run a script that has the path in `$p`. Raises CannotRun, with its stderr, if it fails."""
        if "\0" in path or not path:
            raise CannotRun("path is empty or holds a NUL character.")
        script = f"p={shell_word(path)}; case $p in '~'*) p=./$p;; esac\n{script}"
        for _ in range(2):  # Reading a file or writing all of it is safe to repeat in a new container.
            result = self.box().run(script, timeout=_FILE_TIMEOUT, deadline=deadline, stdin=stdin, keep=keep, bare=True)
            if not result.replaced:
                break
        if result.exit_code not in allowed or result.timed_out:
            raise CannotRun(f"{path}: {'timed out' if result.timed_out else result.stderr.text(500).strip()}")
        return result


def _refuse_elision(old: bytes, new: bytes) -> None:
    if found := next(elisions(old.decode(errors="replace"), new.decode(errors="replace")), None):
        raise CannotRun(
            f"Nothing was changed: {count(found.lost, 'line')} would be lost where you wrote `{found.comment}`. "
            "Text is written just as you give it. Use edit_file on only the lines that change, or write every line "
            "out. If you mean to delete them, leave that comment out."
        )
