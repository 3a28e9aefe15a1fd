// Makes a Node process a spare. `warm.rs` describes the steps and the records.
"use strict";

const { closeSync, existsSync, openSync, readFileSync, readSync, statSync, unlinkSync } = require("node:fs");
/** @type {any} */
const Module = require("node:module");
const { Server } = require("node:net");
const paths = require("node:path");
const { setFlagsFromString } = require("node:v8");
const { intercept } = require("./intercept.cjs");
const commonJs = require("./warm-commonjs.cjs");
const esModules = require("./warm-modules.cjs");

/**
 * What `preload.cjs` lends.
 * @typedef {object} Preload
 * @property {string} report
 * @property {string} main
 * @property {(kind: string, text?: string) => void} send
 * @property {(path: string) => boolean} isOwn
 * @property {(isHidden: boolean) => void} hideCode Keeps the project's code out of the report, in every thread.
 * @property {Set<string>} files The installed files that have been read.
 * @property {() => void} onRelease Reports the main script.
 *
 * @typedef {Preload & { giveUp: (reason: string) => never, forgetProject: () => void }} Spare
 *
 * What has been imported ahead.
 * @typedef {object} Rehearsal
 * @property {string} end Where the project's code first does something.
 * @property {() => unknown} check Gives up unless the code on disk begins with the same imports.
 * @property {() => void} [start] Runs the main script, if Node cannot do that itself.
 */

/** Returns the function that starts the server, once the spare is released. @param {Spare} spare */
async function wait(spare) {
  const file = `${spare.report}.gate`;
  const gate = openSync(process.platform === "win32" ? readFileSync(file, "utf8") : file, "r");
  unlinkSync(file);
  const undo = intercept(Server.prototype, "listen", () => spare.giveUp("holding"));
  // V8 compiles a function at its first call. A spare has the time to do that now, unless there are very many.
  if (existsSync(paths.join(__dirname, "small"))) setFlagsFromString("--no-lazy");
  /** @type {Rehearsal} */
  const { end, check, start } = (await esModules.rehearse(spare)) ?? commonJs.rehearse(spare);
  setFlagsFromString("--lazy");
  undo();
  const files = [...spare.files, ...Object.keys(require.cache)].filter((path) => !spare.isOwn(path));
  spare.send("dependency", files.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile()).join("\t"));
  spare.send("ready", end && paths.relative(".", end));
  // No exit handler may run in a process that has never served.
  if (readSync(gate, Buffer.alloc(1)) === 0) process.kill(process.pid, "SIGKILL");
  closeSync(gate);
  spare.hideCode = () => {};
  spare.onRelease();
  await check();
  spare.send("released");
  return start;
}

/** @param {Preload} preload */
exports.begin = (preload) => {
  /** @param {string} reason @returns {never} */
  const giveUp = (reason) => {
    preload.send("cold", reason);
    process.kill(process.pid, "SIGKILL");
    throw new Error("a spare has given up");
  };
  const forgetProject = () => {
    for (const file of Object.keys(require.cache)) if (preload.isOwn(file)) delete require.cache[file];
    // A file that was missing or found may not be so at the release.
    for (const key in Module._pathCache) if (preload.isOwn(Module._pathCache[key])) delete Module._pathCache[key];
  };
  const { runMain } = Module;
  Module.runMain = (/** @type {unknown[]} */ ...args) => {
    Module.runMain = runMain;
    process.once("mcp-reload:started", () =>
      // Outside the promise, what the main script throws is an uncaught exception, as in a cold start.
      wait({ ...preload, giveUp, forgetProject }).then(
        (start) => setImmediate(start ?? (() => runMain.apply(Module, args))),
        () => giveUp("import"),
      ),
    );
    runMain(paths.join(__dirname, "spare.mjs"));
  };
};
