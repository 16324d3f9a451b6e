"""The box's tools. All of them work through the box, so a link or a path leads only to what the box can see."""

import posixpath
import shlex
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Annotated

from loopbox.agent.events import Prompted
from loopbox.agent.excerpts import excerpt
from loopbox.agent.messages import Call
from loopbox.base.deadline import Deadline
from loopbox.base.elision import elisions, is_placeholder
from loopbox.base.text import count, cut
from loopbox.sandbox.box import KEEP, Background, Box, Output, Result

from .editing import edit
from .patching import parse, patched
from .paths import shell_word
from .rewriting import as_shown, is_binary, rewrite
from .sources import ToolSource
from .tool import CannotRun, Outcome, tool

LARGEST_EDIT = 10_000_000
_FILE_TIMEOUT = 60
_IS_FOLDER = 10

_REGULAR = """
[ -e "$p" ] || { echo "no such file" >&2; exit 1; }
[ -f "$p" ] || { echo "not a regular file" >&2; exit 1; }
"""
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
class BoxTools:
    box: Callable[[], Box]
    """The box may be replaced between calls."""
    command_timeout: float
    limit: Callable[[], int]
    mask: Callable[[str], str] = str

    def source(self, *, read_only: bool = False) -> ToolSource:
        reader = replace(tool(self.read_file), changes=False)
        foreign = [replace(tool(one), offered=False) for one in (self.apply_patch, self.insert_lines)]
        writers = [] if read_only else [tool(self.write_file), tool(self.edit_file), *foreign]
        return nullcontext(
            [replace(one, of_box=True) for one in (reader, *writers, tool(self.run_command), DONE, GIVE_UP)]
        )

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
        was = self._content(deadline, path, '[ -f "$p" ] && [ -r "$p" ] || exit 0\n')
        if any(map(is_placeholder, content.split("\n"))):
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
        if any(map(is_placeholder, new.split("\n"))):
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
        self._write(deadline, path, rewrite(was, "\n".join(lines) + "\n" * (was[-1:] in b"\n")))
        return f"Edited {path} at line {insert_line + 1}."

    def apply_patch(self, deadline: Deadline, patch: str, folder: str = "") -> str:
        """Apply a patch. No file is written until every hunk has found its place."""
        outcome: dict[str, bytes | None] = {}
        moves = []
        for file in parse(patch):
            path = posixpath.join(folder, file.path)
            was = b"" if file.action == "Add" else outcome.get(path) or self._editable(deadline, path)
            outcome[path] = data = None if file.action == "Delete" else patched(was, file)
            _refuse_elision(was, data or b"")
            moves += [(path, posixpath.join(folder, file.moves_to))] if file.moves_to else []
        for path, data in outcome.items():
            if data is None:
                self._on_file(deadline, path, 'rm -f "$p"')
            else:
                self._write(deadline, path, data)
        for path, to in moves:
            self._on_file(deadline, to, f'mkdir -p "${{p%/*}}/" && mv -f {shell_word(path)} "$p"')
        return f"Patched {', '.join(outcome)}."

    def run_command(
        self,
        deadline: Deadline,
        cmd: str,
        timeout: Annotated[float | None, "Seconds"] = None,
        background: Annotated[bool, "Return at once; you are told when it ends"] = False,
    ) -> Outcome:
        """Run a shell command."""
        if "\0" in cmd or not cmd.strip():
            raise CannotRun("cmd is empty or holds a NUL character.")
        if background:
            job = self.box().start(cmd, deadline=deadline)
            started = f"Started background job {job.id}, with its output in {job.log}. You will be told when it ends."
            return Outcome(f"{started} To stop it: kill -- -{job.id}", job=self._brief(job))
        seconds = min(timeout, 1e6) if timeout and timeout > 0 else self.command_timeout
        return self._shown(self.box().run(cmd, timeout=seconds, deadline=deadline), seconds)

    def ended_jobs(self, deadline: Deadline) -> Prompted | None:
        """News for the model of the background jobs that have ended since it was last told."""
        news, jobs = [], tuple(map(self._brief, self.box().ended(deadline=deadline)))
        for job in jobs:
            script = f"tail -c 4000 {shlex.quote(job.log)}"
            tail = self.box().run(script, timeout=_FILE_TIMEOUT, deadline=deadline, bare=True)
            news.append(f"{job_ending(job)}. The end of {job.log}:\n{self._text(tail.stdout, self.limit() // 4)}")
        return Prompted(cut("\n\n".join(news), self.limit()), ended_jobs=jobs) if jobs else None

    def _brief(self, job: Background) -> Background:
        return replace(job, command=cut(self.mask(job.command), 100))

    def _shown(self, result: Result, timeout: float) -> Outcome:
        lines = [f"exit code: {result.exit_code}"]
        if result.timed_out:
            lines.append(f"timed out after {timeout:g} s and was killed; pass a longer timeout, or use background")
        if result.out_of_memory:
            lines.append("out of memory: killed at the container's limit")
        if result.replaced:
            lines.append(
                "The container broke and was replaced. The workspace is kept; /tmp and background jobs are not."
            )
        room = self.limit() - len("\n".join(lines)) - 40
        # A flood on one stream must not push out the one line on the other.
        stderr = self._text(result.stderr, room - min(result.stdout.size, room // 2))
        stdout = self._text(result.stdout, room - len(stderr))
        text = "\n".join([*lines, "--- stdout ---", stdout, "--- stderr ---", stderr])
        return Outcome(text, "timed_out" if result.timed_out else "ran", result.exit_code)

    def _text(self, output: Output, limit: int) -> str:
        """Masked before it is cut, so that no cut leaves half a secret."""
        ends = (output.head + output.tail, b"") if output.whole else (output.head, output.tail)
        head, tail = (self.mask(end.decode(errors="surrogateescape")).encode(errors="surrogateescape") for end in ends)
        size = output.size + len(head) + len(tail) - len(output.head) - len(output.tail)
        return Output(head, tail, size).text(limit).rstrip("\n")

    def _editable(self, deadline: Deadline, path: str) -> bytes:
        data = self._content(deadline, path, _REGULAR)
        if len(data) > LARGEST_EDIT:
            raise CannotRun(f"{path} is over {LARGEST_EDIT:,} bytes. Edit it with a command.")
        if is_binary(data):
            raise CannotRun("The file is binary or UTF-16, so it was not changed. Edit it with a command.")
        return data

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


def done(summary: Annotated[str, "What you changed and how you know it works"] = "") -> str:
    """Finish the task. The checks then run, and you are told if they fail."""
    return summary


def give_up(reason: str) -> str:
    """Stop, because the task cannot be done honestly. Better than a fix that only fools the tests."""
    return reason.strip() or "The model gave no reason."


DONE = replace(tool(done), changes=False, ends="done")
GIVE_UP = replace(tool(give_up), changes=False, ends="gave_up")


def job_ending(job: Background) -> str:
    return f"Background job {job.id} ({job.command}) ended with exit code {job.exit_code}"


def subject(call: Call) -> str:
    """What a call is about, for a view that has one line for it."""
    for key in ("cmd", "command", "path", "file_path", "summary", "reason"):
        if key in call.args:
            return str(call.args[key])
    return str(call.args or "")


def _refuse_elision(old: bytes, new: bytes) -> None:
    if found := next(elisions(old.decode(errors="replace"), new.decode(errors="replace")), None):
        raise CannotRun(
            f"Nothing was changed: {count(found.lost, 'line')} would be lost where you wrote `{found.comment}`. "
            "Text is written just as you give it. Use edit_file on only the lines that change, or write every line "
            "out. If you mean to delete them, leave that comment out."
        )
