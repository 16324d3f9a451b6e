// Vitest is an ES module, so it is not watched from within. Its command line gets one more reporter.
"use strict";
const { argv, env } = process;

const others = /^(bench|list|init|watch|dev|--watch|-w|--help|-h|--version|-v|--outputFile(=.*|\.json.*)?)$/;
if (/(^|\/)vitest(\.mjs)?$/.test(argv[1] || "") && !argv.slice(2).some((word) => others.test(word))) {
  const own = argv.filter((word) => word.startsWith("--reporter"));
  const file = `${__dirname}/../../reports/vitest-${process.pid}`;
  if (!argv.some((word) => /^(--reporter=)?json$/.test(word))) {
    const more = [...(own.length ? [] : ["--reporter=default"]), "--reporter=json", `--outputFile.json=${file}`];
    argv.splice(argv.includes("--") ? argv.indexOf("--") : argv.length, 0, ...more);
    require("fs").copyFileSync(`${__dirname}/../../workspace`, `${file}-workspace`);
    env.LOOPBOX_IN_TEST = "1";
  }
}

module.exports = () => undefined;
