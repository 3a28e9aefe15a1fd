// A server whose one tool tells all that the program can see of itself.
const fs = require("node:fs");
const Module = require("node:module");
const processes = require("node:child_process");
const { promisify } = require("node:util");

const describe = (owner) =>
  Object.entries(owner).map(([key, value]) =>
    typeof value === "function" ? [key, value.name, value.length, Reflect.ownKeys(value).map(String)] : key,
  );

function messageOf(action) {
  try {
    action();
  } catch (error) {
    return [error.code, error.message];
  }
}

const atStart = {
  environment: { ...process.env, LOG_MCP_JOBS_DIR: null },
  start: [process.argv, process.execArgv, require.main === module, module.parent, module.id],
  modules: [Object.keys(require.cache), Object.keys(require.extensions)],
  globals: Reflect.ownKeys(globalThis).map(String),
  listeners: process.eventNames().map((name) => [String(name), process.listenerCount(name)]),
  functions: [fs, fs.promises, processes, Module].map(describe),
  errors: [() => fs.readFileSync("missing"), () => require("./missing")].map(messageOf),
};

import("./probe.mjs").then(({ serve }) =>
  serve({ view: async () => JSON.stringify({ ...atStart, promisified: await promisify(fs.exists)(__filename) }) }),
);
