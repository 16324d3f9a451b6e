"""Fuzzing what loopbox parses. Any input must give a result or an InputError.

A target sets itself up in a folder and returns a function that tries one input, drawn from a seeded generator.
"""

import io
import json
import os
import shutil
import signal
import socket
import struct
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch as overridden

import docker
import typer
import yaml

import loopbox
from loopbox.base.deadline import Deadline, in_background
from loopbox.base.tree import remove_tree
from loopbox.batch.read.jobs import JobList
from loopbox.checks.spec import load_checks
from loopbox.cli.main import build
from loopbox.sandbox.docker.stream import Hijacked
from loopbox.sandbox.shell.channel import Piece, ShellCall
from loopbox.settings.config import load_job
from loopbox.settings.mcp import read_servers
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from tests.agent.models import texts as written
from tests.support.cli import write_plan
from tests.support.repos import make_repo, write_files
from tests.support.runs import CHECK, DONE, FIX, broken_repo, events, sh

from .soak_answers import forges, replies, reports, requests
from .soak_mutate import Case, altered, damaged, shuffled
from .soak_projects import projects, sources

_CPU_SECONDS = 20


def findings(name: str, folder: Path, cases: int, seed: int = 1) -> dict[str, str]:
    """Tracebacks, by the line that raised them."""
    found: dict[str, str] = {}
    with overridden.dict(os.environ, LOOPBOX_HOME=str(folder), XDG_CONFIG_HOME=str(folder)):
        case = TARGETS[name][0](folder)
        for number in range(cases):
            try:
                with _bounded():
                    case(Random(f"{seed}/{number}"))
            except loopbox.InputError:
                continue
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                last = next(frame for frame in reversed(frames) if "site-packages" not in frame.filename)
                told = "".join(traceback.format_exception(error, limit=-3, chain=False))[:2500]
                found.setdefault(f"{last.filename}:{last.lineno}", f"{name}, case {number}:\n{told}")
    return found


@contextmanager
def _bounded() -> Iterator[None]:
    """In CPU time, which a busy machine does not stretch."""

    def give_up(number: int, frame: object) -> None:
        raise AssertionError(f"one input took over {_CPU_SECONDS} s")

    previous = signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def _frames(folder: Path) -> Case:
    def serve(listener: socket.socket, data: bytes, chance: Random) -> None:
        with listener.accept()[0] as engine:
            engine.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request = b""
            while b"\r\n\r\n" not in request:
                request += engine.recv(4096)
            data = b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n" + data
            while data:
                data = data[engine.send(data[: chance.choice([1, 7, 70, 70_000])]) :]

    def case(chance: Random) -> None:
        parts = [b"\x01token<1 0 0 3\n", chance.randbytes(chance.choice([0, 9, 9000])), b"\x01token>7 0 0 3\n"]
        sent = [(kind, part) for part in parts for kind in (1, 2)]
        data = b"".join(struct.pack(">BxxxL", kind, len(part)) + part for kind, part in sent)
        whole, call, pieces = chance.random() < 0.3, ShellCall(20_000, token="token"), list[Piece]()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving = in_background(lambda: serve(listener, data if whole else damaged(data, chance), chance))
            with closing(docker.APIClient(f"tcp://127.0.0.1:{listener.getsockname()[1]}", "1.41")) as api:
                api.trust_env = False
                with closing(Hijacked(api, "/attach")) as stream:
                    while not stream.ended:
                        pieces += stream.receive(1)
            serving.result()
        for name, piece in pieces:
            getattr(call, name).feed(piece)
        assert not whole or (call.finished() and call.stdout.output().head == call.stderr.output().head == parts[1])

    return case


def _calls(folder: Path) -> Case:
    """A model that loops writes one piece over and over. Quadratic time on that would exceed the bound."""

    def case(chance: Random) -> None:
        head = chance.choice(["", "[done(a=", "<function=done><parameter=a>"])
        piece = chance.choice(written.FRAGMENTS).encode(errors="replace") + chance.choice([b"", b"\n"])
        if chance.random() < 0.5:
            piece = damaged(piece, chance) or piece
        text = head + piece.decode(errors="replace") * (400_000 // len(piece))
        for call in written.read(text, any_name=True).calls:
            json.dumps(call.args, allow_nan=False, ensure_ascii=False).encode()

    return case


def _documents(folder: Path, data: Any, texts: dict[str, str], read: Callable[[Path], object]) -> Case:
    """Damage to the text of each format, and wrong values in well-formed files."""
    texts = {"json": json.dumps(data, indent=1), "yaml": yaml.safe_dump(data), **texts}
    for suffix, text in texts.items():
        read(write_files(folder, {f"file.{suffix}": text}) / f"file.{suffix}")

    def case(chance: Random) -> None:
        if chance.random() < 0.5:
            suffix, content = chance.choice(["json", "yaml"]), json.dumps(altered(data, chance)).encode()
        else:
            suffix = chance.choice(list(texts))
            content = damaged(texts[suffix].encode(), chance)
        path = folder / ("file" if chance.random() < 0.1 else f"file.{suffix}")
        path.write_bytes(content)
        with warnings.catch_warnings(action="ignore", category=UnicodeWarning):
            read(path)

    return case


_SETTINGS = {
    "task": "Fix it",
    "repo": "app",
    "check": ["make"],
    "image": "./Dockerfile",
    "env": {"A": "b"},
    "cpus": 1.5,
    "memory": "1g",
    "max_seconds": "5m",
    "max_turns": 9,
    "plan": "plan.json",
    "read_only": True,
    "gate": "off",
    "prices": {"input": 1, "output": 2},
    "extra_body": {"seed": "1", "stop": ["2.5e3"]},
    "protect": "tests/**",
}
_TOML = 'task = "Fix it"\nrepo = "app"\ncheck = ["make"]\nmemory = "1g"\nmax_turns = 9\nenv = { A = "b" }\n'


def _config(folder: Path) -> Case:
    data = {**_SETTINGS, "on_green": "true", "hooks": {"stop": ["true"], "timeout": 5}, "secret": ["NAME"]}
    data |= {"mount": ["tools:/tools"], "generate_ok": "0,1", "service": ["redis:7"], "toolchain": ["go=1.22"]}
    data |= {"agents": {"mine": {"command": "mine", "packages": ["mine==1"], "wires": ["chat"], "leaves": ".mine"}}}
    return _documents(folder, data, {"toml": f'{_TOML}[hooks]\nstop = "true"\n'}, lambda path: load_job({}, path))


def _servers(folder: Path) -> Case:
    program = {"command": "server", "args": ["${HOME}", "${ABSENT:-a}"], "env": {"A": "b"}, "cwd": "."}
    remote = {"type": "http", "url": "https://example.invalid/mcp", "headers": {"A": "b"}, "disabled": False}
    return _documents(folder, {"mcpServers": {"one": program, "two": remote}}, {}, read_servers)


def _checks(folder: Path) -> Case:
    write_files(folder, {"hidden/test_a.py": ""})
    first = {"id": "unit", "cmd": ["make", "test"], "cwd": "app", "timeout": "1m", "junit": "out/*.xml", "expect_rc": 1}
    files = ["hidden/*.py", {"source": "hidden", "target": "tests"}]
    data = {"checks": [first, "true", {"cmd": "make", "stdout_contains": "ok", "files": files}]}
    texts = {
        "toml": '[[checks]]\nid = "a"\ncmd = "make"\ntimeout = 5\nfiles = ["hidden"]\n',
        "yml": "x-base: &a {cmd: make, timeout: 5}\nchecks:\n  - <<: *a\n    id: one\n  - cmd: |\n      true\n",
    }
    return _documents(folder, data, texts, lambda path: load_checks(["true"], path))


def _batch(folder: Path) -> Case:
    def read(path: Path) -> None:
        jobs = JobList(path, {})
        for listed in jobs.listed:
            jobs.job(listed)

    instance = {"instance_id": "a__b-1", "repo": "a/b", "base_commit": "0" * 40, "problem_statement": "Fix it"}
    data = {"defaults": {"task": "Go"}, "jobs": ["one", {"id": "two", **_SETTINGS}, instance]}
    data["jobs"] = [*data["jobs"], {"repo": "three", "patch": "fix.diff"}, {"repo": "four", "from": "theirs"}]
    texts = {
        "toml": f'[defaults]\ntask = "Go"\n[[jobs]]\n{_TOML}',
        "csv": 'id,repo,task,check,max_turns,env\na,one,"Fix\n""it""",make,3,A=b\nb,two,Go,"[""a""]",,\n',
        "tsv": "repo\ttask\none\tGo\n",
        "jsonl": f'{json.dumps(_SETTINGS)}\n{json.dumps(instance)}\n{{"repo": "two"}}\n',
        "txt": "# repositories\none\n'two'  # old\n",
    }
    return _documents(folder, data, texts, read)


def _patches(folder: Path) -> Case:
    lines = "".join(f"{number}\n" for number in range(30))
    files = {"a.txt": lines, "moved": lines[9:], "é x": "no end", "gone": "1\r\n", "run": "", "image": b"\0\1"}
    baseline, _ = Baseline.record(Source(str(make_repo(folder / "source", files))), folder / "baseline.git", Deadline())
    baseline.checkout(tree := folder / "tree", deadline=Deadline())
    write_files(tree, {"a.txt": lines.replace("1\n", "one\n"), "é x": "none", "image": b"\0\2", "new/b": "b\n"})
    (tree / "moved").rename(tree / "new/moved")
    (tree / "gone").unlink()
    (tree / "run").chmod(0o755)
    (tree / "link").symlink_to("a.txt")
    whole = baseline.patch(tree, deadline=Deadline()).data
    samples = [whole, *(b"diff --git " + part for part in whole.split(b"diff --git ")[1:])]
    samples.append(b"Subject: fix\n\n--- a.txt\t2020-01-01\n+++ a.txt\n@@ -1,2 +1,2 @@\n-0\n+zero\n 1\n-- \n2.40\n")

    def case(chance: Random) -> None:
        taken = baseline.adopt(damaged(chance.choice(samples), chance))
        remove_tree(tree)
        baseline.checkout(tree, taken, deadline=Deadline())
        assert baseline.adopt(taken.data).data == taken.data, "a patch that loopbox wrote is not read back as it is"

    return case


_READERS = ("ls", "ls --json", "show", "show --json", "show --turn 2", "diff", "export", "stats", "report")
# Whatever else a trace says, resuming it must reach no other place and start no program on the host.
_SPARED = ("repo", "image", "model", "base_url", "setup", "on_green", "hooks")


def _run_folders(folder: Path, spared: tuple[str, ...]) -> Callable[[Random], None]:
    """Makes a real run. Returns what replaces it by a damaged copy."""
    plan = [sh("seq 1500"), DONE, *(sh(f"seq {1501 + n}") for n in range(3)), FIX, sh("echo 1 > one"), DONE]
    options = {"repo": broken_repo(folder / "source"), "plan": write_plan(folder / "plan.json", *plan)}
    run = loopbox.run("Fix it", check=CHECK, context_budget=2500, max_tool_calls=6, **options).dir
    assert run
    _command("resume", "last", "Go on", "--max-tool-calls", "7")
    kept, trace = shutil.copytree(run, folder / "kept"), events(run)

    def replace(chance: Random) -> None:
        remove_tree(run)
        shutil.copytree(kept, run)
        entries = trace[: chance.choice([len(trace), chance.randint(1, len(trace))])]
        for _ in range(chance.choice([1, 1, 2])):
            if chance.random() < 0.25:
                entries = shuffled(entries, chance)
            elif entries:
                kinds = {str(entry.get("type")): place for place, entry in enumerate(entries)}
                place = chance.choice([0, chance.choice(list(kinds.values())), chance.randrange(len(entries))])
                entries[place] = altered(entries[place], chance, spared)
        data = "".join(f"{json.dumps(entry)}\n" for entry in entries).encode()
        torn = chance.randint(0, len(data)) if chance.random() < 0.1 else len(data)
        (run / "trace.jsonl").write_bytes(data[:torn] + data[torn + chance.choice([1, 500, len(data)]) :])
        if chance.random() < 0.6:
            (run / "receipt.json").unlink()
        else:
            receipt = json.loads((kept / "receipt.json").read_bytes())
            (run / "receipt.json").write_text(json.dumps(altered(receipt, chance)))
        if chance.random() < 0.2:
            (run / "patch.diff").write_bytes(damaged((kept / "patch.diff").read_bytes(), chance))

    return replace


def _traces(folder: Path) -> Case:
    replace = _run_folders(folder, _SPARED)

    def case(chance: Random) -> None:
        replace(chance)
        for words in (*_READERS, "report --markdown"):
            _command(*words.split())
        with overridden.dict(os.environ, DOCKER_HOST=f"unix://{folder}/none"):
            _command("resume", "last", "--plan", str(folder / "plan.json"))

    return case


def _resumes(folder: Path) -> Case:
    """With an engine, so that the loop goes on from whatever the trace says."""
    replace = _run_folders(folder, ("job",))

    def case(chance: Random) -> None:
        replace(chance)
        _command("replay", "last")
        _command("resume", "last", "--plan", str(folder / "plan.json"), "--max-tool-calls", "99")

    return case


_app = cache(lambda name: typer.main.get_command(build(name)))


def _command(*words: str) -> None:
    with io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace") as output:
        with redirect_stdout(output), redirect_stderr(output), suppress(loopbox.InputError):
            _app(words[0]).main(list(words), standalone_mode=False)
        output.seek(0)
        said = " ".join(output.buffer.read().decode(errors="replace").split())
    assert "bug in loopbox" not in said, said[-600:]


TARGETS: dict[str, tuple[Callable[[Path], Case], float]] = {
    "frames": (_frames, 0.5),
    "calls": (_calls, 0.2),
    "config": (_config, 1),
    "servers": (_servers, 0.5),
    "checks": (_checks, 1),
    "batch": (_batch, 1),
    "patches": (_patches, 0.5),
    "projects": (projects, 1),
    "sources": (sources, 1),
    "reports": (reports, 1),
    "requests": (requests, 1),
    "replies": (replies, 1),
    "forges": (forges, 0.5),
    "traces": (_traces, 0.2),
    "resumes": (_resumes, 0.01),
}
"""Each with its share of the cases: some are slow."""
