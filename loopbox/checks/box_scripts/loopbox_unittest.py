"""Counts the tests that unittest's text runner runs, which also covers the runners built on it."""

import fnmatch
import functools
import os
import sys

import loopbox_count as count

OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "xpassed_strict",
    "addExpectedFailure": "xfailed",
    "addSkip": "skipped",
    "addSubTest": "failed",
}


def watch(unittest):
    run, parse, main = unittest.TextTestRunner.run, unittest.TestProgram.parseArgs, unittest.TestProgram.runTests
    begun = []

    def begin():
        if counting() and not begun:
            begun.append(count.Report("unittest"))
            begun[0].write("begin", False)

    @functools.wraps(run)
    def counted_run(runner, test):
        if not counting():
            count.note_nested("unittest")
            return run(runner, test)
        leave = count.enter()
        try:
            return Counter(unittest).run(run, runner, test)
        finally:
            runner.__dict__.pop("_makeResult", None)
            leave()

    @functools.wraps(parse)
    def counted_parse(program, argv):
        if not {"-h", "--help"} & set(argv):
            begin()
        return parse(program, argv)

    @functools.wraps(main)
    def counted_main(program):
        try:
            return main(program)
        finally:
            # The tests ran to their end. If that was in a runner of another kind, there are no results to wait for.
            if begun and hasattr(program, "result"):
                begun.pop().write("uncounted")

    watch_subtests(unittest.TestCase)
    unittest.TextTestRunner.run = counted_run
    unittest.TestProgram.parseArgs, unittest.TestProgram.runTests = counted_parse, counted_main

    # `python test_x.py` imports the code under test, which may leave, before it reaches the runner.
    script = getattr(sys.modules.get("__main__"), "__file__", "")
    if os.path.basename(script).startswith("test"):
        with open(script, "rb") as file:
            if b"unittest.main(" in file.read():
                begin()


def watch_subtests(case):
    sub_test = case.subTest

    @functools.wraps(sub_test)
    def counted_sub_test(test, *message, **parameters):
        inner, running = sub_test(test, *message, **parameters), count.Running.test
        if not running or running.method != (type(test), getattr(test, "_testMethodName", None)):
            return inner
        return SubTest(inner, running, message[0] if message else parameters.pop("msg", None), parameters)

    case.subTest = counted_sub_test


class SubTest:
    """Subtests are watched here rather than in a result, since not every runner reports them."""

    def __init__(self, inner, running, message, parameters):
        self.inner, self.running, self.label = inner, running, (message, parameters)

    def __enter__(self):
        return self.inner.__enter__()

    def __exit__(self, kind, error, traceback):
        self.running.report.safely(self.note)(error)
        return self.inner.__exit__(kind, error, traceback)

    def note(self, error):
        skipped = count.is_skip(error) or type(error).__name__ in ("Skipped", "XFailed")
        name = self.running.subtest(*self.label, "passed" if error is None else "skipped" if skipped else "failed")
        self.running.report.raised(name, error)


def counting():
    return os.path.isdir(count.HERE) and count.runners_above() == 0


class Counter:
    def __init__(self, unittest):
        self.unittest = unittest
        self.report = count.Report("unittest")
        self.report.write("begin", False)
        self.planned = {}  # unittest's own ids, by ours
        self.open = None  # the test that has begun and has no outcome yet
        self.unexplained = False

    def run(self, run, runner, suite):
        report, make_result = self.report, runner._makeResult
        if report.only:
            suite = self.unittest.TestSuite(test for test in self.flatten(suite) if report.selects(self.name(test)))
        report.safely(self.plan)(suite)
        count.watch_the_clock()
        runner._makeResult = lambda: self.listen(make_result())
        if not report.keep_going:
            return run(runner, suite)
        runner.failfast = False
        result = run(runner, suite)
        report.safely(self.forgive)(result)
        return result

    def plan(self, suite):
        judges, inline = set(), set()
        for test in self.flatten(suite):
            kind = type(test).__name__
            if kind == "_FailedTest":
                self.report.write("broken", test._testMethodName)
            elif kind != "ModuleSkipped":
                self.planned[self.name(test)] = test.id()
                judges.add(self.file(test))
                document = self.report.inside(getattr(getattr(test, "_dt_test", None), "filename", None)) or ""
                (inline if document.endswith(".py") else judges).add(document)
                method = getattr(type(test), test._testMethodName, None)
                judges.add(self.report.defined(method))
                self.report.written_at(self.name(test), method)
        for module in list(sys.modules.values()):
            file = (
                self.report.inside(getattr(module, "__dict__", {}).get("__file__"))
                if type(module) is type(os)
                else None
            )
            if file and (fnmatch.fnmatch(os.path.basename(file), "test*.py") or file.endswith("/__init__.py")):
                self.report.write("loading", file)
        self.report.judges(judges)
        self.report.write("inline", sorted(inline))
        self.report.write("plan", list(self.planned))

    def flatten(self, suite):
        if isinstance(suite, self.unittest.TestCase):
            yield suite
        elif isinstance(suite, self.unittest.BaseTestSuite):
            for member in suite:
                yield from self.flatten(member)

    def file(self, test):
        return self.report.inside(getattr(sys.modules.get(type(test).__module__), "__file__", None))

    def name(self, test):
        file, own, prefix = self.file(test), test.id(), type(test).__module__ + "."
        return file + "::" + own[len(prefix) :].replace(".", "::", 1) if file and own.startswith(prefix) else own

    def listen(self, result):
        note = self.report.safely(self.note)

        def wrap(method, original):
            def add(test, *details, **options):
                note(method, test, details)
                return original(test, *details, **options)

            return add

        def start_test(test, original=result.startTest):
            if self.name(test) in self.planned:
                method = (type(test), getattr(test, "_testMethodName", None))
                self.open = count.Running(self.report, self.name(test), method)
            return original(test)

        def stop_test(test, original=result.stopTest):
            if self.open and self.open.labels:  # A test whose subtests fail or skip gets no outcome of its own.
                self.report.write("result", self.open.name, "passed")
            self.open = count.Running.test = None
            return original(test)

        for method in OUTCOMES:
            if hasattr(result, method):
                setattr(result, method, wrap(method, getattr(result, method)))
        result.startTest, result.stopTest = start_test, stop_test
        return result

    def note(self, method, test, details):
        kind, running = type(test).__name__, count.Running.test
        if method == "addSkip" and details:
            self.report.complain("skips", str(details[0]))
        elif method == "addError" and details and issubclass(details[0][0], (ImportError, OSError)):
            self.report.complain("errors", str(details[0][1]))
        if kind == "_FailedTest" or (method == "addSubTest" and details[1:] == (None,)):
            return
        if (method == "addSubTest" or kind == "_SubTest") and running and running.labels:
            return  # SubTest has seen it, unless it ran in another process.
        if kind == "_ErrorHolder":  # `setUpClass (module.Class)` and its like stand for every test below
            prefix = test.id().partition("(")[2].rstrip(")") + "."
            names = [name for name, own in self.planned.items() if own.startswith(prefix)]
        else:
            names = [self.name(test.test_case if kind == "_SubTest" else test)]
        self.open, self.unexplained = None, self.unexplained or not names
        error = details[-1][1] if details and isinstance(details[-1], tuple) else sys.exc_info()[1]
        for name in names:
            self.report.raised(name, error)
            self.report.write("result", name, OUTCOMES[method])

    def forgive(self, result):
        """The failures are printed and reported by now. Without them the runner exits with 0."""
        self.report.write("kept_going")
        if self.report.keep_going and not self.unexplained:
            for failures in (result.failures, result.errors, result.unexpectedSuccesses):
                del failures[:]
