"""The test counter. Every Python of a check loads it; it does nothing until a module named in on_import/ is imported.

It only watches, unless asked.json says to run only some tests or to go on past failing ones. A test that would use up
the check's time is stopped. Each process writes its own report, one JSON list a line.
A runner that a test starts is not counted, since its failures may be just what that test expects.
It runs on Python 3.6, and the host's side of the format is `runners/records.py`.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
FOLDER = os.path.dirname(HERE)
# Held here, out of reach of tests that replace `os` or fake the file system.
CALLS = (os.open, os.write, os.close)
APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def append(name, line):
    """The report is opened each time, because a test may close every descriptor."""
    open_file, write, close = CALLS
    try:
        descriptor = open_file(FOLDER + "/reports/" + name, APPEND, 0o644)
        try:
            write(descriptor, (line + "\n").encode())
        finally:
            close(descriptor)
    except OSError:
        pass


def note_nested(runner):
    """A run that a test starts is not counted, but its summary in the output must not pass for an unwatched run's."""
    append(runner + "-nested", '["nested"]')


class Report:
    def __init__(self, runner):
        import json
        import time

        self._encode = json.JSONEncoder().encode
        self._name = f"{runner}-{os.getpid()}-{int(time.time() * 1e6)}"
        with open(os.path.join(FOLDER, "workspace"), "rb") as file:
            self._workspace = os.fsdecode(file.read()[:-1]).rstrip("/") + "/"
            began = os.fstat(file.fileno()).st_mtime
        with open(os.path.join(FOLDER, "asked.json")) as file:
            asked = json.load(file)
        self.keep_going, self.seconds = asked["keep_going"], asked["seconds"]
        self.hang_after = asked["hang_after"] or self.seconds
        self.traces = asked["traces"]
        self._complaints = set()
        self.only = asked["only"] and set(asked["only"])
        self.ends = now() + self.seconds - (time.time() - began)

    def selects(self, name):
        file, separator, rest = name.partition("::")
        return not self.only or file + separator + rest.partition("[")[0] in self.only

    def write(self, *record):
        append(self._name, self._encode(record))

    def safely(self, function):
        """A fault of the counter's, in a runner that it does not know, must not fail the check."""
        import functools
        import inspect

        @functools.wraps(function)
        def guarded(*args, **options):
            try:
                return function(*args, **options)
            except Exception:
                self.keep_going = False  # Its failures will not be counted, so they must keep their exit code.
                self.write("uncounted")

        guarded.__signature__ = inspect.signature(function)  # old versions of pluggy do not look through `wraps`
        return guarded

    def inside(self, path):
        """`path` relative to the workspace, or None."""
        if not isinstance(path, str) or not path or path.startswith("<"):
            return None
        path = os.path.normpath(path if path.startswith("/") else os.path.join(STARTED_IN, path))
        return path[len(self._workspace) :] if path.startswith(self._workspace) else None

    def raised(self, test, error):
        """Note what an error says about a test, apart from its outcome."""
        self.skip_raised(test, error)
        if self.traces and error is not None:
            self.trace_error(Running.test.name if Running.test else test, error)
        if isinstance(error, (ImportError, NameError, AttributeError, TypeError)):
            import re

            found = re.search(r"(?:import name|module named|attribute|^name|keyword argument) '([\w.]+)'", str(error))
            if found:
                self.write("lacks", test, found.group(1).rpartition(".")[2])

    def trace_calls(self, test):
        """Note each of the project's functions that runs from now on."""
        import threading

        seen = {}

        def note(frame, event, argument):
            code = frame.f_code
            if event == "call" and id(code) not in seen:
                seen[id(code)] = code
                if self.is_own(code) and code.co_name != "<module>":
                    self.write("called", test, self.inside(code.co_filename), code.co_firstlineno)

        sys.setprofile(note)
        threading.setprofile(note)

    def is_own(self, code):
        return self.inside(code.co_filename) and "/site-packages/" not in code.co_filename

    def trace_error(self, test, error):
        """Note where in the project an error came from, and the values that the test had."""
        import ast
        import traceback
        from contextlib import suppress

        frames = [pair for pair in traceback.walk_tb(error.__traceback__) if self.is_own(pair[0].f_code)]
        values = {}
        for name, value in frames[0][0].f_locals.items() if frames else ():
            with suppress(Exception):
                ast.literal_eval(repr(value)[:200])
                values[name] = repr(value)[:200]
        stack = [(self.inside(frame.f_code.co_filename), line) for frame, line in frames]
        said, first = f"{type(error).__name__}: {error}", error
        if type(error).__name__ == "MultipleDoctestFailures":
            first = error.failures[0]
        if type(first).__name__ == "DocTestFailure":
            said = f"{first.example.source.strip()} gave {first.got.strip()}, not {first.example.want.strip()}"
        self.write("raised", test, said[:9000], stack[:1] + stack[1:][-20:], values)

    def complain(self, kind, text):
        """Note the reason for a skip, or the lines of a failure that may tell of something missing. Each once."""
        import re

        missing = (
            r"(?m)^.*(?:No module named|No package metadata|No such file|not found|not installed|Unknown config).*"
        )
        for line in [text] if kind == "skips" else re.findall(missing, text[-20000:]):
            if line[:300] not in self._complaints and len(self._complaints) < 500:
                self._complaints.add(line[:300])
                self.write(kind, line[:300])

    def skip_raised(self, test, error):
        """Note which of the project's files raised a skip: the code under test must not excuse itself."""
        for _ in range(3):  # pytest raises its own skip while it handles unittest's
            if type(error).__name__ not in ("Skipped", "XFailed") and not is_skip(error):
                return
            frame, file = error.__traceback__, None
            while frame:
                name = frame.tb_frame.f_code.co_filename
                if "/site-packages/" not in name and "/_pytest/" not in name:
                    file = self.inside(name) or file
                frame = frame.tb_next
            if file:
                self.write("skipped_by", test, file)
            error = error.__context__

    def judges(self, files):
        files = set(filter(None, files))
        linked = {self.inside(os.path.realpath(self._workspace + file)) for file in files}
        self.write("judges", sorted(filter(None, files | linked)))

    def written_at(self, test, function):
        """Note where a test's source is, if its id does not say: it may be inherited or imported."""
        module = sys.modules.get(getattr(function, "__module__", None))
        file, name = self.inside(getattr(module, "__file__", None)), getattr(function, "__qualname__", "")
        place = f"{file}::{name.replace('.', '::')}"
        if file and not test.startswith(place):
            self.write("written_at", test, place)

    def defined(self, function):
        """Note the file that holds a test's body, which for an inherited test is not the test's module."""
        code = getattr(function, "__code__", None)
        return self.inside(code.co_filename) if code and code.co_name.startswith("test") else None


def now(times=os.times):
    """A clock that the libraries which freeze time leave alone."""
    return times()[4]


class Hung(BaseException):
    """Passes through `except Exception` in the code that hangs."""


class Running:
    """The test that this process is in."""

    test = None

    def __init__(self, report, name, method=None):
        """`method` is the class and the method's name, of a test of unittest's kind."""
        self.report, self.name, self.method = report, name, method
        self.began, self.labels = now(), {}
        Running.test = self
        report.write("start", name)
        if report.traces:
            report.trace_calls(name)

    def subtest(self, message, parameters, outcome, shown=None):
        parts = [_shown(message)] if message is not None else []
        label = (
            "("
            + ", ".join(parts + [key + "=" + (shown or _shown)(value) for key, value in parameters.items()])[:200]
            + ")"
        )
        self.labels[label] = times = self.labels.get(label, 0) + 1
        name = self.name + " " + label + (f" #{times}" if times > 1 else "")
        self.report.write("subtest", self.name, name, outcome)
        return name

    def stop_if_hung(self, frame):
        """A test hangs once it has had four fifths of the time that the check had left for it, or as asked."""
        ran, report = now() - self.began, self.report
        if ran < min(report.hang_after, max(0.8 * (report.ends - self.began), report.seconds / 20)):
            return
        stack = []
        while frame:
            file = report.inside(frame.f_code.co_filename)
            if not stack or (file and "/site-packages/" not in file):
                stack.append(f"{file or frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}")
            frame = frame.f_back
        report.write("hung", self.name, stack[:12])
        raise Hung(f"The test was stopped after {ran:.0f} s.")


def _shown(value, depth=3):
    """Only plain values are spelled out: to ask another object for its repr could change the test."""
    kind = type(value)
    if kind in (list, tuple) and depth:
        return "[" + ", ".join(_shown(item, depth - 1) for item in value[:20]) + "]"
    if kind is dict and depth:
        return _shown(list(value.items()), depth)
    if kind in (str, bytes):
        return repr(value[:100])
    plain = value is None or kind in (bool, float) or (kind is int and value.bit_length() < 300)
    return repr(value) if plain else kind.__name__


def watch_the_clock():
    """python.sh sends the signal when the check's time runs short. By default a process ignores it."""
    import signal
    from contextlib import suppress

    with suppress(ValueError):  # not the main thread
        signal.signal(signal.SIGURG, lambda number, frame: Running.test and Running.test.stop_if_hung(frame))


def is_skip(error):
    return isinstance(error, getattr(sys.modules.get("unittest.case"), "SkipTest", ()))


def _mark(pid):
    return os.path.join(FOLDER, f"running-{pid}")


def running_here():
    return os.path.exists(_mark(os.getpid()))


def runners_above():
    """How many test runners are running in this process and its ancestors."""
    found, pid = 0, os.getpid()
    while pid > 1:
        found += os.path.exists(_mark(pid))
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, ValueError, IndexError):
            break
    return found


def enter():
    """Mark this process as running tests. Returns what undoes that."""
    from contextlib import suppress

    mark, remove = _mark(os.getpid()), os.rmdir

    def leave():
        with suppress(OSError):
            remove(mark)

    try:
        os.mkdir(mark)
    except OSError:
        return lambda: None
    return leave


def _watch(name, module):
    if name == "tox":
        _carry_through_tox()
        return
    path = os.path.join(FOLDER, "on_import", name)
    watcher = {"__name__": "loopbox_watcher"}
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), watcher)
    watcher["watch"](module)


def _carry_through_tox():
    """tox clears the environment of what it runs."""
    import subprocess

    start = subprocess.Popen.__init__

    def __init__(self, *args, **options):
        if options.get("env") is not None:
            own = options["env"].get("PYTHONPATH")
            options["env"] = dict(options["env"], PYTHONPATH=HERE + (":" + own if own else ""))
        start(self, *args, **options)

    subprocess.Popen.__init__ = __init__


class _AfterImport:
    def __init__(self, names):
        self.names = names

    def find_spec(self, name, path=None, target=None):
        if name not in self.names:
            return None
        from contextlib import suppress
        from importlib.machinery import SourceFileLoader, SourcelessFileLoader

        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and isinstance(spec.loader, (SourceFileLoader, SourcelessFileLoader)):
            loader = spec.loader

            def exec_module(module):
                del loader.exec_module
                loader.exec_module(module)
                with suppress(Exception):  # not the runner that its name suggests; the exit code is all there is
                    _watch(name, module)

            loader.exec_module = exec_module
        return spec


try:
    STARTED_IN = os.getcwd()
except OSError:
    STARTED_IN = "/"
try:
    WATCHED = ["tox", *os.listdir(os.path.join(FOLDER, "on_import"))]
except OSError:
    WATCHED = []
if os.environ.get("LOOPBOX_COUNT_TESTS") != "0":
    sys.meta_path.insert(0, _AfterImport(WATCHED))
    for _name in WATCHED:
        if _name in sys.modules:
            _watch(_name, sys.modules[_name])
