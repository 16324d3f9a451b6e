"""Reports where a check's Python took the changed files from, and which of their changed statements ran.

A trace function would double the check's time, and fight with coverage.py and debuggers. So a changed file is compiled
with a probe before each changed statement. A probe is a constant of the code: it adds no name, and moves no line.
Every Python of the check loads this, so it imports little. It runs on Python 3.6, where it places no probe.
The host's side of the format is `runners/python_lines.py`.
"""

import atexit
import io
import marshal
import os
import sys
from _frozen_importlib_external import ExtensionFileLoader, SourceFileLoader

from loopbox_changed import CHANGED  # {path: (checksum, lines to probe)}

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
MARK = "loopbox probe "
MOST_EVENTS = 50_000
# Code that reads its own bytecode would trip over a probe.
READS_BYTECODE = (b"numba", b"jit(", b"jit\n", b"torch.compile", b"__code__", b"marshal")
PROBING = sys.version_info >= (3, 8) and os.environ.get("LOOPBOX_COUNT_TESTS") != "0"

# Held here, out of reach of tests that replace `os` or fake the file system.
CALLS = (os.open, os.write, os.close, io.FileIO, os.fsencode)
APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
SEEN = set()


def read(path, most=-1):
    with CALLS[3](path) as file:
        return file.read(most)


def report(*fields):
    open_file, write, close, _, encode = CALLS
    line = " ".join((field if type(field) is bytes else encode(str(field))).hex() for field in fields)
    try:
        descriptor = open_file(FOLDER + "/reports/python_lines-all", APPEND, 0o666)
        try:
            write(descriptor, (line + "\n").encode())
        finally:
            close(descriptor)
    except OSError:
        pass


def abridged(content):
    """As in `changed_files.py`, whose text this is compared with."""
    from binascii import crc32

    return content if len(content) <= 2**21 else b"%b\n%d" % (content[: 2**21], crc32(content))


def first_time(*key):
    """In the whole check, so that a thousand processes do not report the same thing."""
    from binascii import crc32

    try:
        CALLS[2](CALLS[0](f"{FOLDER}/told-{crc32(ascii(key).encode())}", APPEND | os.O_EXCL, 0o666))
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True


def quietly(function):
    """A fault here must not fail the check."""

    def guarded(*args):
        try:
            return function(*args)
        except Exception:
            return None

    return guarded


def ending(path):
    """What a copy of a file has in common with it."""
    parts = path.split("/")
    return "/".join(parts[-2:]) if parts[-1] == "__init__.py" else parts[-1]


def shown(real):
    return real[len(WORKSPACE) :] if real.startswith(WORKSPACE) else real


def from_an_index(real):
    """Whether an installed file came from elsewhere than a folder. pip notes that beside what it installs."""
    site, separator, rest = real.rpartition("-packages/")
    site += separator
    for name in os.listdir(site) if separator else ():
        if name.endswith(".dist-info") and os.path.exists(site + name + "/direct_url.json"):
            record = b"\n" + read(site + name + "/RECORD")
            if b"\n" + os.fsencode(rest) + b"," in record and b'"dir_info"' in read(site + name + "/direct_url.json"):
                return False
    return bool(separator)


def identify(module, path):
    """Report a source file. Returns the changed file that it is, or is a true copy of, and its text."""
    from binascii import crc32

    real = os.path.realpath(path)
    place, source = shown(real), read(real)
    checksum = crc32(source)
    if first_time(module, place, checksum):
        report("source", module, place, int(from_an_index(real)), abridged(source))
    tail = "/" + module.replace(".", "/") + ("/__init__.py" if place.endswith("/__init__.py") else ".py")
    copied = [name for name in BY_ENDING.get(ending(place), ()) if ("/" + name).endswith(tail)]
    for name in [place] if place in CHANGED else copied:
        if CHANGED[name][0] == checksum:
            return name, source
        if name == place:  # The check has rewritten it, so its lines are others.
            report("blind", name)
    return None, source


@quietly
def unwatched(module, path):
    """A file that may run without probes."""
    if ending(os.path.abspath(path)) in BY_ENDING:
        name = identify(module, path)[0]
        if name:
            report("blind", name)


@quietly
def package(module, path):
    """Its data files are not imported, so what counts is where the package is."""
    for name in DATA.get(module, ()):
        real = os.path.realpath(os.path.dirname(path) + "/" + ("/" + name).rpartition(f"/{module}/")[2])
        if os.path.isfile(real) and first_time(real, os.stat(real).st_ctime):
            report("data", module, shown(real), int(from_an_index(real)), abridged(read(real)))


@quietly
def built(module, path):
    real = os.path.realpath(path)
    changed_at = os.stat(real).st_ctime
    if "/lib-dynload/" in real or not first_time(real, changed_at):
        return
    foreign = from_an_index(real)
    # A compiler leaves the names of its sources in what it builds.
    data = b"" if foreign else read(real, 2**27)
    names = {name.rpartition("/")[2] for name in CHANGED if not name.endswith(".py")}
    named = [name for name in names if any(lead + os.fsencode(name) in data for lead in (b"\0", b"/"))]
    fresh = changed_at >= os.stat(FOLDER + ".began").st_mtime
    report("built", module, shown(real), int(foreign), int(fresh), *named)


class Probe:
    __slots__ = ("line", "name", "unrun")

    def __init__(self, name, line):
        self.name, self.line, self.unrun = name, line, True

    def __reduce__(self):  # cloudpickle sends a function's constants, perhaps to a Python without this module
        report("blind", self.name)
        return type(sys.implementation), (), {"unrun": False}

    def ran(self, report=report):  # bound early, for code that runs while Python shuts down
        self.unrun = False
        try:  # noqa: SIM105
            report("ran", self.name, self.line)
        except Exception:
            pass


def with_marks(source, path, lines):
    """Compiles `if MARK.unrun: MARK.ran()` in, with a text where each probe will be."""
    import _ast as ast

    def probe(line, place):
        first = (getattr(place, "decorator_list", None) or [place])[0]
        at = {"lineno": first.lineno, "end_lineno": first.lineno, "col_offset": 0, "end_col_offset": 0}
        mark = ast.Constant(MARK + str(line), **at)
        unrun, ran = (ast.Attribute(mark, name, ast.Load(), **at) for name in ("unrun", "ran"))
        return ast.If(unrun, [ast.Expr(ast.Call(ran, [], [], **at), **at)], [], **at)

    def visit(node, header=None):
        for clause in [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
            visit(clause, getattr(clause, "pattern", clause).lineno)
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if block:
                probed = [probe(header, block[0])] if header in lines else []
                for statement in block:
                    visit(statement)
                    docstring = type(statement) is ast.Expr and type(statement.value) is ast.Constant
                    if statement.lineno in lines and not docstring and getattr(statement, "module", "") != "__future__":
                        probed.append(probe(statement.lineno, statement))
                    probed.append(statement)
                setattr(node, field, probed)

    tree = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    visit(tree)
    return compile(tree, path, "exec", dont_inherit=True)


def with_probes(code, name, ran):
    def constant(value):
        if type(value) is str and value.startswith(MARK):
            probe = Probe(name, int(value[len(MARK) :]))
            probe.unrun = str(probe.line).encode().hex().encode() not in ran
            return probe
        return with_probes(value, name, ran) if type(value) is type(code) else value

    return code.replace(co_consts=tuple(map(constant, code.co_consts)))


def probed(name, source, path):
    """The check's other processes reuse the compiled code, and do not report a line again."""
    from binascii import crc32

    kept = f"{FOLDER}/code-{crc32(ascii((name, path, sys.version, sys.flags.optimize)).encode())}"
    try:
        code = marshal.loads(read(kept))
    except (OSError, EOFError, ValueError):
        code = with_marks(source, path, set(CHANGED[name][1]))
        with CALLS[3](kept, "w") as file:
            file.write(marshal.dumps(code))
    start = (b"ran".hex() + " " + os.fsencode(name).hex() + " ").encode()
    told = read(FOLDER + "/reports/python_lines-all").split(b"\n")
    return with_probes(code, name, {line[len(start) :] for line in told if line.startswith(start)})


@quietly
def changed_code(loader, module):
    """None leaves the file to Python."""
    path = loader.path
    if path.endswith("/__init__.py"):
        package(module, path)
    if ending(os.path.abspath(path)) not in BY_ENDING:
        return None
    name, source = identify(module, path)
    SEEN.add(path)
    if not name or not CHANGED[name][1]:
        return None
    code = None
    plain = type(loader).source_to_code is SourceFileLoader.source_to_code
    if PROBING and plain and not any(word in source for word in READS_BYTECODE):
        code = quietly(probed)(name, source, path)
    if not code:
        report("blind", name)
    return code


@quietly
def trace_script(path):
    """Python compiles its script itself, so that is traced, for as long as it costs next to nothing."""
    name = ending(os.path.abspath(path)) in BY_ENDING and identify("__main__", path)[0]
    SEEN.update([path, os.path.abspath(path)])
    if not name or not CHANGED[name][1]:
        return
    if not PROBING or sys.gettrace() or b"ettrace" in read(path):
        report("blind", name)
        return
    waiting, left = set(CHANGED[name][1]), MOST_EVENTS
    files = {path, os.path.abspath(path), os.path.join(os.getcwd(), path)}

    def trace(frame, event, arg):
        nonlocal left
        left -= 1
        code = frame.f_code
        starts_a_thread = code.co_name == "start" and code.co_filename.endswith("/threading.py")  # which is not traced
        if left < 0 or starts_a_thread or not waiting:
            sys.settrace(None)
            return None
        if code.co_filename not in files:
            return None
        if event == "line":
            waiting.discard(frame.f_lineno)
            if frame.f_lineno not in told:
                told.add(frame.f_lineno)
                report("ran", name, frame.f_lineno)
        return trace

    def end():
        if os.getpid() == pid and (not waiting or sys.gettrace() is trace):
            report("traced", name)

    told, pid = set(), os.getpid()
    report("tracing", name)
    atexit.register(end)
    sys.settrace(trace)


@quietly
def at_exit():
    """What other loaders brought in: pytest's own, zipimport, coverage.py's for a script, ctypes."""
    for module, loaded in list(sys.modules.items()):
        # Not getattr, which would wake a lazy module.
        path = quietly(lambda one: object.__getattribute__(one, "__dict__")["__file__"])(loaded)
        if type(path) is str and path.endswith(".py") and path not in SEEN:
            unwatched(module, path)
            if path.endswith("/__init__.py"):
                package(module, path)
        elif type(path) is str and path.endswith(".pyc") and "/__pycache__/" not in path:
            built(module, path)
    if "coverage" in sys.modules and sys.argv[0] not in SEEN:
        unwatched("__main__", sys.argv[0])
    for line in os.fsdecode(read("/proc/self/maps")).split("\n"):
        if " " + WORKSPACE in line and " r-xp " in line:
            built("", line[line.index(" " + WORKSPACE) + 1 :])


def watch():
    get_code, create_module = SourceFileLoader.get_code, ExtensionFileLoader.create_module
    open_code = getattr(io, "open_code", None)

    def get_changed_code(self, fullname):
        return changed_code(self, fullname or self.name) or get_code(self, fullname)

    def create_watched_module(self, spec):
        built(spec.name, self.path)
        return create_module(self, spec)

    def open_watched_code(path):  # as runpy and pdb do
        unwatched("__main__", path)
        return open_code(path)

    SourceFileLoader.get_code, ExtensionFileLoader.create_module = get_changed_code, create_watched_module
    if open_code:
        io.open_code = open_watched_code
    atexit.register(at_exit)
    if first_time("began"):
        report("began")
    trace_script(getattr(sys, "argv", [""])[0])


WORKSPACE = os.fsdecode(read(FOLDER + "/workspace")[:-1]).rstrip("/") + "/"
BY_ENDING, DATA = {}, {}
for _name in CHANGED:
    if _name.endswith(".py"):
        BY_ENDING.setdefault(ending(WORKSPACE + _name), []).append(_name)
    for _folder in () if _name.endswith(".py") else _name.split("/")[:-1]:
        DATA.setdefault(_folder, []).append(_name)
watch()
