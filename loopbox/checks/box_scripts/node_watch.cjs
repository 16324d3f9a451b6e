// Loaded into every Node of a check. Each file in on_load/ may watch or replace the modules that are then required.
"use strict";
const { env } = process;

// A runner that a test starts is not counted, since its failures may be just what that test expects.
if (env.LOOPBOX_COUNT_TESTS !== "0" && !env.LOOPBOX_IN_TEST && !env.PYTEST_CURRENT_TEST) {
  const Module = require("module");
  const names = require("fs").readdirSync(`${__dirname}/on_load`);
  const watchers = names.map((name) => require(`./on_load/${name}`));
  const load = Module._load;
  Module._load = function (request, ...rest) {
    return watchers.reduce((loaded, watch) => watch(request, loaded) || loaded, load.call(this, request, ...rest));
  };
}
