// The Node side of `--warm`: says which dependencies a server imports, and makes a spare import them and wait.
// `warm.rs` describes the plan and the records. `preload.cjs` loads this only if there is a plan.
//
// Node evaluates a whole graph of ES modules with no hook in between, so there is no telling whether a change to the
// environment came before an import. A start is therefore cold if it changes a variable that an import has read.
"use strict";

const { closeSync, existsSync, openSync, readFileSync, readSync, unlinkSync } = require("node:fs");
/** @type {any} */
const Module = require("node:module");
const paths = require("node:path");
const { pathToFileURL } = require("node:url");
const hooks = require("./imports.cjs");

/**
 * What `preload.cjs` lends. `unseen` runs a function without reporting its use of files.
 * @typedef {object} Preload
 * @property {string} report
 * @property {string} main
 * @property {(kind: string, text?: string) => void} send
 * @property {(path: string) => boolean} isOwn
 * @property {(action: () => void) => void} unseen
 * @property {() => void} recordMain
 */

const IS_WINDOWS = process.platform === "win32";
/** Node and the C library read these without going through `process.env`. */
const READ_NATIVELY = /^(TZ|HOME|USERPROFILE|TMPDIR|LANG|LC_.*|UV_.*|NODE_(?!ENV$).*)$/;
/** The working folder, as one more variable. No real one can have this name. */
const FOLDER = "=";

/** @type {Preload} */
let preload;
const isPreloading = new Int32Array(new SharedArrayBuffer(4));
const environment = process.env;
/** The state as it was last seen. @type {NodeJS.ProcessEnv} */
let known;
/** The variables that the spare's imports have read. @type {Set<string>} */
const read = new Set([FOLDER]);
let hasReadAll = false;
/** What the spare has imported. One that is loaded by `require` leaves when the server asks for it. @type {Set<string>} */
const unclaimed = new Set();
let hasMainBegun = false;
let isStarting = true;

/** @param {string} reason @returns {never} */
function giveUp(reason) {
  preload.send("cold", reason);
  process.exit(1);
}

/** The names of the variables that have changed since the last call. */
function takeChanges() {
  const before = known ?? {};
  known = { ...environment, [FOLDER]: process.cwd() };
  return Object.keys({ ...before, ...known }).filter((name) => before[name] !== known[name]);
}

/** Windows ignores case in a variable's name. @param {string | symbol} name */
function canonical(name) {
  return IS_WINDOWS ? String(name).toUpperCase() : String(name);
}

/** Gives up if a change to one of `names` may have mattered to an import. @param {string[]} names */
function requireUnread(names) {
  if (names.includes(FOLDER)) giveUp("folder");
  const wasRead = (/** @type {string} */ name) => hasReadAll || read.has(name) || READ_NATIVELY.test(name);
  if (names.map(canonical).some(wasRead)) giveUp("environment");
}

function checkState() {
  preload.unseen(() => {
    isStarting &&= existsSync(`${preload.report}.plan`);
    const names = isStarting ? takeChanges() : [];
    if (unclaimed.size > 0) requireUnread(names);
    for (const name of names) preload.send("changed", name);
  });
}

/** Runs once for each turn of the event loop, and so before any answer. It never wakes the loop. */
function checkEachTurn() {
  checkState();
  if (isStarting) setImmediate(checkEachTurn).unref();
}

function observeRequire() {
  const load = Module._load;
  /** @param {string} request @param {any} parent */
  const note = (request, parent) => {
    const file = Module._resolveFilename(request, parent);
    if (!paths.isAbsolute(file)) return;
    if (preload.isOwn(file)) {
      if (isPreloading[0]) giveUp("project");
      if (!hasMainBegun) preload.send("cold", "project");
    } else if (hasMainBegun && parent?.filename && preload.isOwn(parent.filename)) {
      return file;
    }
  };
  Module._load = new Proxy(load, {
    apply(target, self, args) {
      /** @type {string | undefined} */
      let file;
      const isFromDependency = args[1]?.filename && !preload.isOwn(args[1].filename);
      if (isStarting && (isPreloading[0] || !isFromDependency)) preload.unseen(() => (file = note(args[0], args[1])));
      if (file) checkState();
      const loaded = Reflect.apply(target, self, args);
      if (file) {
        unclaimed.delete(file);
        preload.send("import", `package\t\t${file}`);
      }
      return loaded;
    },
  });
}

/** The modules that `--import` names. Node loads them before the main script, so the spare must too. */
function startupImports() {
  const words = [...(environment.NODE_OPTIONS ?? "").split(" "), ...process.execArgv];
  const flags = words.flatMap((word) => (word.startsWith("--") ? word.split(/=(.*)/s, 2) : [word]));
  /** @param {RegExp} flag */
  const values = (flag) => flags.filter((_, at) => flag.test(flags[at - 1] ?? ""));
  const isOwn = (/** @type {string} */ name) => /^["./]|^file:/.test(name) && preload.isOwn(name);
  if (values(/^--(import|(experimental-)?loader)$/).some(isOwn)) preload.send("cold", "project");
  return values(/^--import$/);
}

/** `process.env`, noting what is read from it. */
function observedEnvironment() {
  /** @param {"get" | "has" | "getOwnPropertyDescriptor"} trap */
  const noting = (trap) => (/** @type {NodeJS.ProcessEnv} */ target, /** @type {string | symbol} */ name) => {
    if (isPreloading[0]) read.add(canonical(name));
    return Reflect[trap](target, name);
  };
  return new Proxy(environment, {
    get: noting("get"),
    has: noting("has"),
    getOwnPropertyDescriptor: noting("getOwnPropertyDescriptor"),
    set: (target, name, value) => Reflect.set(target, name, value),
    ownKeys(target) {
      hasReadAll ||= isPreloading[0] === 1;
      return Reflect.ownKeys(target);
    },
  });
}

/**
 * Does the plan's imports, and returns those that changed the environment, as `dotenv/config` does.
 * @param {string[][]} plan
 */
async function importAll(plan) {
  const written = new Set();
  const writers = [];
  /** What the last server changed before the import at hand. @type {string[]} */
  const changed = [];
  process.env = observedEnvironment();
  for (const [role, name = ""] of plan) {
    if (role === "changed") {
      changed.push(name);
      continue;
    }
    if (name.startsWith("file:")) await import(name);
    else require(name);
    unclaimed.add(name);
    preload.send("preloaded", `${role}\t${name}`);
    const names = takeChanges();
    if (names.length > 0) writers.push(name);
    for (const each of names) written.add(each);
  }
  process.env = environment;
  // The next server is likely to change the same variables, and had better not be started twice.
  if (unclaimed.size > 0) requireUnread(changed.filter((name) => !written.has(name)));
  return writers;
}

/** Whether the main script names the package of `file` before any file of the project. @param {string} file */
function isImportedFirst(file) {
  const name = /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file.replaceAll(paths.sep, "/"))?.[1];
  const [head = ""] = readFileSync(preload.main, "utf8").split(/["']\.\.?\/|process\.env/, 1);
  return head.includes(`"${name}`) || head.includes(`'${name}`);
}

/** @param {string[]} imports */
async function waitAsSpare(imports) {
  let gate = -1;
  let plan = "";
  preload.unseen(() => {
    const file = `${preload.report}.gate`;
    gate = openSync(IS_WINDOWS ? readFileSync(file, "utf8") : file, "r");
    unlinkSync(file);
    plan = readFileSync(`${preload.report}.plan`, "utf8");
  });
  isPreloading[0] = 1;
  for (const name of imports) await import(name);
  takeChanges();
  const { prototype } = require("node:net").Server;
  const { listen } = prototype;
  prototype.listen = new Proxy(listen, {
    apply: (target, self, args) => (isPreloading[0] ? giveUp("holding") : Reflect.apply(target, self, args)),
  });
  const lines = plan.split("\0").slice(0, -1);
  const writers = await importAll(lines.map((line) => line.split("\t")));
  isPreloading[0] = 0;
  preload.send("dependency", Object.keys(require.cache).join("\t"));
  preload.send("ready");
  if (readSync(gate, Buffer.alloc(1)) === 0) process.exit(0);
  closeSync(gate);
  preload.recordMain();
  // The project's own code must not see variables that a cold start would set only later.
  if (!writers.every(isImportedFirst)) giveUp("variables");
  preload.send("released");
}

/** @param {Preload} given */
exports.begin = (given) => {
  preload = given;
  const folder = pathToFileURL(`${process.cwd()}/`).href;
  const data = { report: preload.report, spare: pathToFileURL(__filename).href, folder, isPreloading };
  if (Module.registerHooks) {
    hooks.initialize(data);
    Module.registerHooks({ resolve: hooks.resolveAndLoad });
  } else {
    Module.register(pathToFileURL(require.resolve("./imports.cjs")), { data });
  }
  observeRequire();
  const imports = startupImports();
  const isSpare = existsSync(`${preload.report}.gate`);
  const { runMain } = Module;
  /** @param {unknown[]} args */
  const run = (args) => {
    hasMainBegun = true;
    takeChanges();
    setImmediate(checkEachTurn).unref();
    runMain.apply(Module, args);
  };
  Module.runMain = (/** @type {unknown[]} */ ...args) => {
    Module.runMain = runMain;
    preload.send("warmable");
    if (!isSpare) return run(args);
    // Outside the promise, what the main script throws is an uncaught exception, as in a cold start.
    waitAsSpare(imports).then(
      () => setImmediate(run, args),
      () => giveUp("import"),
    );
  };
  if (!isSpare) preload.recordMain();
};
