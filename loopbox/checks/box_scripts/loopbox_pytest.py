"""Counts pytest's tests. Under xdist the workers report what they collect, and the controller the outcomes."""

import os

import loopbox_count as count
import pluggy

hook = pluggy.HookimplMarker("pytest")
LISTING_ONLY = ("collectonly", "help", "version", "markers", "showfixtures", "setuponly", "setupplan", "cacheshow")


def watch(config_module):
    # Registered directly, the plugin needs no import path, no option and no entry point.
    manager = config_module.PytestPluginManager
    create = manager.__init__

    def __init__(self, *args, **options):
        create(self, *args, **options)
        if count.running_here():
            count.note_nested("pytest")
        else:
            self.register(Starter(), "loopbox-starter")

    manager.__init__ = __init__


class Starter:
    report = None
    above = None

    @hook(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config):
        options = early_config.known_args_namespace
        if any(getattr(options, name, None) for name in LISTING_ONLY) or not os.path.isdir(count.HERE):
            return
        self.above = count.runners_above()
        early_config.add_cleanup(count.enter())
        if self.above == 0:
            self.report = count.Report("pytest")
            self.report.write("begin", bool(getattr(options, "lf", False)))

    def pytest_configure(self, config):
        worker = getattr(config, "workerinput", None)
        if worker and self.above == 1:
            self.report = count.Report("pytest")
        elif self.above:
            count.note_nested("pytest")
        if self.report:
            counter = Counter(config, self.report, worker)
            config.pluginmanager.register(counter, "loopbox-counter")
            if self.report.only:
                config.pluginmanager.register(selector(counter), "loopbox-selector")
            if self.report.keep_going:
                config.option.maxfail, config.option.continue_on_collection_errors = 0, True
            count.watch_the_clock()


def selector(counter):
    """A plugin that leaves out the other tests, and does not even import their files."""
    import pytest

    files = {name.partition("::")[0] for name in counter.report.only}

    def unwanted(path):
        file = counter.report.inside(str(path))
        return True if file and file.endswith(".py") and file not in files and "__init__" not in file else None

    class Selector:
        if hasattr(pytest, "version_tuple"):  # from 7.0

            def pytest_ignore_collect(self, collection_path):
                return unwanted(collection_path)

        @hook(trylast=True)
        def pytest_collection_modifyitems(self, items):
            items[:] = [item for item in items if counter.report.selects(counter.name(item.nodeid))]

    return Selector()


class Counter:
    def __init__(self, config, report, worker):
        self.report = report
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        self.worker = worker
        self.files = {}
        self.failures = 0
        for name in dir(self):
            if name.startswith("pytest_"):
                setattr(self, name, report.safely(getattr(self, name)))

    def name(self, nodeid):
        """Relative to the workspace, so that it does not depend on where pytest finds its settings."""
        file, separator, rest = nodeid.partition("::")
        if file not in self.files:
            self.files[file] = self.report.inside(os.path.join(self.root, file)) or file
        return self.files[file] + separator + rest

    def pytest_collectstart(self, collector):
        kinds = [kind.__name__ for kind in type(collector).__mro__]
        if "Module" in kinds and collector.nodeid.endswith(".py"):
            self.report.write("loading", self.name(collector.nodeid))

    def complain(self, report):
        if report.failed:
            self.report.complain("errors", str(report.longrepr))
        elif report.skipped and isinstance(report.longrepr, (tuple, list)):
            self.report.complain("skips", str(report.longrepr[-1]))

    def pytest_collectreport(self, report):
        self.complain(report)
        if report.failed:
            self.failures += 1
            self.report.write("broken", self.name(report.nodeid))
        elif report.skipped:
            self.report.write("result", self.name(report.nodeid), "skipped")

    def pytest_collection_finish(self, session):
        import pytest

        judges, inline = set(), set()
        for item in session.items:
            file = self.name(item.nodeid).partition("::")[0]
            if isinstance(item, pytest.Function):
                judges.update((file, self.report.defined(getattr(item, "function", None))))
                self.report.written_at(self.name(item.nodeid), getattr(item, "function", None))
            elif type(item).__name__ == "DoctestItem":
                (inline if file.endswith(".py") else judges).add(file)
        manager = session.config.pluginmanager
        installed = [plugin for plugin, _ in manager.list_plugin_distinfo()]  # may be the very project under test
        for plugin in manager.get_plugins():
            if isinstance(plugin, type(os)) and plugin not in installed and not plugin.__name__.startswith("_pytest"):
                judges.add(self.report.inside(getattr(plugin, "__file__", None)))
        self.report.judges(judges)
        self.report.write("inline", sorted(inline))

    @hook(tryfirst=True)
    def pytest_runtestloop(self, session):
        self.report.write("plan", [self.name(item.nodeid) for item in getattr(session, "items", ())])

    @hook(tryfirst=True)
    def pytest_runtest_setup(self, item):
        is_unittest = type(item).__name__ == "TestCaseFunction"
        count.Running(self.report, self.name(item.nodeid), (item.cls, item.name) if is_unittest else None)

    @hook(tryfirst=True)  # before pytest swaps unittest's skip for one of its own
    def pytest_runtest_makereport(self, item, call):
        for raised in filter(None, [call.excinfo, *(getattr(item, "_excinfo", None) or ())]):
            self.report.raised(self.name(item.nodeid), raised.value)

    @hook(tryfirst=True)  # before a test is marked as failed for its subtests
    def pytest_runtest_logreport(self, report):
        if report.when == "???":  # xdist's word for a worker that crashed. The test stays as one that never ended.
            return
        self.failures += report.failed
        self.complain(report)
        test, outcome = count.Running.test, outcome_of(report)
        if hasattr(report, "context"):
            if test and not test.method and outcome:  # Those of unittest's kind are seen by its own watcher.
                test.subtest(report.context.msg, report.context.kwargs, outcome, shown=str)  # pytest has spelled them
        elif outcome and not self.worker:
            self.report.write("result", self.name(report.nodeid), outcome)

    def pytest_runtest_logfinish(self):
        count.Running.test = None

    @hook(tryfirst=True)
    def pytest_sessionfinish(self, session):
        """Failures that the host has not been told of, such as too little coverage, keep their exit code."""
        if self.report.keep_going and not self.worker:
            self.report.write("kept_going")
            explained = session.exitstatus == 1 and 0 < session.testsfailed <= self.failures
            if explained or (session.exitstatus == 5 and self.report.only):
                session.exitstatus = 0


def outcome_of(report):
    if report.failed:
        said = str(report.longrepr)
        surprise = said.startswith("[XPASS(strict)]") or said.endswith("Unexpected success")
        only_its_subtests = said.startswith("contains ") and " failed subtest" in said
        return "xpassed_strict" if surprise else "passed" if only_its_subtests else "failed"
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed"
    if report.skipped:
        return "skipped"
    return "passed" if report.passed and report.when == "call" else None
