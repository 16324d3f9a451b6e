// A reporter for `node --test`. It prints nothing.
"use strict";
const Report = require("./report.cjs");

module.exports = async function* (events) {
  const report = new Report("node");
  const titles = [];
  report.write("open", "node --test");
  for await (const { type, data } of events) {
    if (type === "test:start") {
      titles.splice(data.nesting, Infinity, data.name);
    } else if (type === "test:pass" || type === "test:fail") {
      const details = data.details || {};
      const failed = type === "test:fail";
      const why = (details.error || {}).failureType;
      // A file that gives no test, or whose process fails, is reported as a test of its own.
      if (data.nesting === 0 && data.file && report.inside(data.file) === report.inside(data.name)) {
        if (failed && why !== "subtestsFailed") report.write("broken", report.inside(data.file));
      } else if (details.type !== "suite") {
        const state = data.skip || data.todo ? "skipped" : failed ? "failed" : "passed";
        report.result(data.file, [...titles.slice(0, data.nesting), data.name], state);
      } else if (failed && why !== "subtestsFailed") {
        report.write("broken", `${report.inside(data.file)}::${data.name}`);
      }
    }
  }
  report.write("close", "node --test");
};
