// Mocha's runner tells its reporter of each test, also in a parallel run and where a program starts it.
"use strict";
const Report = require("../report.cjs");

const watched = new WeakSet();
const STATES = { pass: "passed", fail: "failed", pending: "skipped" };

function watch(Mocha) {
  let report;
  let [loaded, whole] = [false, true];
  const begin = () => {
    if (report) return;
    report = new Report("mocha");
    report.write("open", "mocha");
    process.on("exit", (code) => loaded || !code || report.write("broken", "*mocha's files"));
  };
  for (const name of ["loadFiles", "loadFilesAsync"].filter((name) => Mocha.prototype[name])) {
    const load = Mocha.prototype[name];
    Mocha.prototype[name] = function (...rest) {
      begin();
      return load.apply(this, rest);
    };
  }
  const emit = Mocha.Runner.prototype.emit;
  Mocha.Runner.prototype.emit = function (event, test, ...rest) {
    if (event === "start") {
      begin();
      if (loaded) report.write("open", "mocha"); // a further run in this process
      loaded = true;
    } else if (event === "end") {
      if (whole && !(this.failures && this.suite.bail())) report.write("close", "mocha");
    } else if (STATES[event] && report) {
      // The tests behind a hook that fails are left out without a word.
      if (test.type === "hook") whole = false;
      else report.result(test.file, test.titlePath(), STATES[event]);
    }
    return emit.call(this, event, test, ...rest);
  };
}

module.exports = (request, loaded) => {
  const isMocha = /mocha/.test(request) && typeof loaded === "function" && loaded.Runner && loaded.Suite;
  if (isMocha && !watched.has(loaded)) {
    watched.add(loaded);
    watch(loaded);
  }
};
