// Jest's scheduler adds each file's results to one object, through these two functions.
"use strict";
const Report = require("../report.cjs");

const STATES = { passed: "passed", failed: "failed" };
let report;

module.exports = (request, loaded) =>
  request === "@jest/test-result" && {
    __esModule: true,
    ...loaded,
    makeEmptyAggregatedTestResult() {
      report = report || new Report("jest");
      const all = loaded.makeEmptyAggregatedTestResult();
      report.write("open", "jest");
      process.on("exit", () => all.testResults.length < all.numTotalTestSuites || report.write("close", "jest"));
      return all;
    },
    addResult(all, file) {
      loaded.addResult(all, file);
      if (!report) return;
      if (file.testExecError) report.write("broken", report.inside(file.testFilePath));
      for (const test of file.testResults) {
        report.result(file.testFilePath, [...test.ancestorTitles, test.title], STATES[test.status] || "skipped");
      }
    },
  };
