// One process's report. The host's side of the format is runners/records.py.
"use strict";
const { appendFileSync, readFileSync } = require("fs");
const path = require("path");

const folder = path.dirname(__dirname);
const stringify = JSON.stringify;

module.exports = class Report {
  constructor(runner) {
    this.path = path.join(folder, "reports", `${runner}-${process.pid}-${Date.now()}`);
    this.workspace = readFileSync(path.join(folder, "workspace"), "utf8").slice(0, -1);
    this.times = new Map();
    process.env.LOOPBOX_IN_TEST = "1";
  }

  write(...record) {
    try {
      appendFileSync(this.path, `${stringify(record)}\n`);
    } catch (error) {
      // The check must go on.
    }
  }

  inside(file) {
    return file ? path.relative(this.workspace, file.startsWith("file:") ? require("url").fileURLToPath(file) : file) : "";
  }

  // Two tests may have one name. A long number in one may be a time or a port, and differ in the next run.
  result(file, titles, state) {
    const name = `${this.inside(file)}::${titles.join(" > ").replace(/[0-9a-f]{8}-[0-9a-f-]{27}|\d{5,}/g, "…")}`;
    const times = (this.times.get(name) || 0) + 1;
    this.times.set(name, times);
    this.write("result", times > 1 ? `${name}[${times}]` : name, state);
    if (file && !this.times.has(file)) {
      this.times.set(file, 1);
      this.write("judges", [this.inside(file)]);
    }
  }
};
