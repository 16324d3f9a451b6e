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
        if not count.running_here():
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
        if self.report:
            config.pluginmanager.register(Counter(config, self.report, worker), "loopbox-counter")


class Counter:
    def __init__(self, config, report, worker):
        self.report = report
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        self.worker = worker
        self.files = {}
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

    def pytest_collectreport(self, report):
        if report.failed:
            self.report.write("broken", self.name(report.nodeid))
        elif report.skipped:
            self.report.write("result", self.name(report.nodeid), "skipped")

    def pytest_collection_finish(self, session):
        import pytest

        judges = set()
        for item in session.items:
            file = self.name(item.nodeid).partition("::")[0]
            if isinstance(item, pytest.Function):
                judges.update((file, self.report.defined(getattr(item, "function", None))))
            elif type(item).__name__ == "DoctestItem" and not file.endswith(".py"):
                judges.add(file)
        manager = session.config.pluginmanager
        installed = [plugin for plugin, _ in manager.list_plugin_distinfo()]  # may be the very project under test
        for plugin in manager.get_plugins():
            if isinstance(plugin, type(os)) and plugin not in installed and not plugin.__name__.startswith("_pytest"):
                judges.add(self.report.inside(getattr(plugin, "__file__", None)))
        self.report.judges(judges)

    @hook(tryfirst=True)
    def pytest_runtestloop(self, session):
        self.report.write("plan", [self.name(item.nodeid) for item in getattr(session, "items", ())])

    @hook(tryfirst=True)  # before pytest swaps unittest's skip for one of its own
    def pytest_runtest_makereport(self, item, call):
        for raised in filter(None, [call.excinfo, *(getattr(item, "_excinfo", None) or ())]):
            self.report.skip_raised(self.name(item.nodeid), raised.value)

    def pytest_runtest_logreport(self, report):
        if self.worker:
            return
        if report.failed:
            outcome = "failed"
        elif hasattr(report, "context"):  # a subtest; its test reports too
            return
        elif report.skipped or hasattr(report, "wasxfail"):
            outcome = "skipped"
        elif report.passed and report.when == "call":
            outcome = "passed"
        else:
            return
        self.report.write("result", self.name(report.nodeid), outcome)
