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
    "addUnexpectedSuccess": "failed",
    "addExpectedFailure": "skipped",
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
            return run(runner, test)
        leave = count.enter()
        counter = Counter(unittest)
        counter.report.safely(counter.plan)(test)
        make_result = runner._makeResult
        runner._makeResult = lambda: counter.listen(make_result())
        try:
            return run(runner, test)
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

    unittest.TextTestRunner.run = counted_run
    unittest.TestProgram.parseArgs, unittest.TestProgram.runTests = counted_parse, counted_main

    # `python test_x.py` imports the code under test, which may leave, before it reaches the runner.
    script = getattr(sys.modules.get("__main__"), "__file__", "")
    if os.path.basename(script).startswith("test"):
        with open(script, "rb") as file:
            if b"unittest.main(" in file.read():
                begin()


def counting():
    return os.path.isdir(count.HERE) and count.runners_above() == 0


class Counter:
    def __init__(self, unittest):
        self.unittest = unittest
        self.report = count.Report("unittest")
        self.report.write("begin", False)
        self.planned = {}  # unittest's own ids, by ours
        self.part_skipped = set()

    def plan(self, suite):
        judges = set()
        for test in self.flatten(suite):
            kind = type(test).__name__
            if kind == "_FailedTest":
                self.report.write("broken", test._testMethodName)
            elif kind != "ModuleSkipped":
                self.planned[self.name(test)] = test.id()
                judges.add(self.file(test))
                judges.add(self.report.defined(getattr(type(test), test._testMethodName, None)))
        for module in list(sys.modules.values()):
            file = (
                self.report.inside(getattr(module, "__dict__", {}).get("__file__"))
                if type(module) is type(os)
                else None
            )
            if file and (fnmatch.fnmatch(os.path.basename(file), "test*.py") or file.endswith("/__init__.py")):
                self.report.write("loading", file)
        self.report.judges(judges)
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

        def stop_test(test, original=result.stopTest):
            # From Python 3.11 on, a test with a skipped subtest gets no outcome of its own.
            if self.part_skipped and test.id() in self.part_skipped:
                self.report.write("result", self.name(test), "passed")
            return original(test)

        for method in OUTCOMES:
            if hasattr(result, method):
                setattr(result, method, wrap(method, getattr(result, method)))
        result.stopTest = stop_test
        return result

    def note(self, method, test, details):
        kind = type(test).__name__
        if kind == "_FailedTest" or (method == "addSubTest" and details[1:] == (None,)):
            return
        if kind == "_ErrorHolder":  # `setUpClass (module.Class)` and its like stand for every test below
            prefix = test.id().partition("(")[2].rstrip(")") + "."
            names = [name for name, own in self.planned.items() if own.startswith(prefix)]
        else:
            names = [self.name(test.test_case if kind == "_SubTest" else test)]
        for name in names:
            if method == "addSkip":
                self.report.skip_raised(name, sys.exc_info()[1])
            if method == "addSkip" and kind == "_SubTest":
                self.part_skipped.add(test.test_case.id())
            else:
                self.report.write("result", name, OUTCOMES[method])
