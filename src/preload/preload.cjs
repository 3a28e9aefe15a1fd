// Reports to mcp-reload which files a Node or Bun server loads, reads, writes and lists.
// `report.rs` describes the records. This script must print nothing, throw nothing and change no result.
"use strict";

/** @typedef {"module" | "read" | "write" | "list"} Use */
/** @typedef {(...args: any[]) => any} AnyFunction */

const fs = require("node:fs");
const paths = require("node:path");
const Module = require("node:module");
const { fileURLToPath } = require("node:url");
const threads = require("node:worker_threads");

const { closeSync, constants, openSync, realpathSync, statSync, unlinkSync, writeSync } = fs;
/** @type {any} */
const bun = Reflect.get(globalThis, "Bun");

const REPORT_VARIABLE = "MCP_RELOAD_REPORT";
const MAX_RECORDS = 20_000;
const INSTALLED = /[\\/](node_modules|\.yarn)([\\/]|$)|[\\/]\.pnp\.(loader\.)?[cm]js$/;
const SCRIPT = /\.[cm]?[jt]sx?$/;
const PACKAGE_MANAGER = /^(np[mx]|pnp[mx]|yarn(pkg)?|corepack)(-cli|-[\d.]+)?(\.[cm]?js)?$/;
/** A shell line that only runs one program, and that program. */
const SIMPLE_LINE = /^\s*([\w./-]+)(?:\s[^;&|`$(\n]*)?$/;

/** @type {string} */
let report;
/** A launcher's records, which matter only if it goes on to run the project's code. @type {string[] | undefined} */
let withheld;
/** @type {Set<string>} */
const seen = new Set();
/** The environment that Bun gives a subprocess by default. @type {NodeJS.ProcessEnv | undefined} */
let startingEnvironment;
let isObserving = false;

/** @param {string} records */
function append(records) {
  try {
    const descriptor = openSync(report, constants.O_WRONLY | constants.O_APPEND);
    try {
      writeSync(descriptor, records);
    } finally {
      closeSync(descriptor);
    }
  } catch {
    // A report with a hole must not pass for a complete one.
    quietly(() => unlinkSync(report));
  }
}

/** @param {() => void} action */
function quietly(action) {
  try {
    action();
  } catch {}
}

/** @param {string} kind @param {string} [path] @param {string} [version] */
function send(kind, path = "", version = "-") {
  const record = `${kind} ${process.pid} ${version} ${path}\0`;
  if (withheld) withheld.push(record);
  else append(record);
}

/** @param {string} key */
function isNews(key) {
  if (seen.has(key) || seen.size > MAX_RECORDS) return false;
  seen.add(key);
  if (seen.size > MAX_RECORDS) send("partial");
  return true;
}

/** The absolute path that an argument of `fs` names, unless it is a descriptor or an installed file. @param {unknown} target */
function pathOf(target) {
  const name = target instanceof URL ? fileURLToPath(target) : Buffer.isBuffer(target) ? target.toString() : target;
  if (typeof name !== "string" || name.includes("\0")) return undefined;
  const path = paths.resolve(name);
  return INSTALLED.test(path) || path.startsWith(__dirname) ? undefined : path;
}

/** @param {string} path */
function versionOf(path) {
  try {
    const { mtimeNs, size } = statSync(path, { bigint: true });
    return `${mtimeNs}:${size}`;
  } catch {
    return "-";
  }
}

/** @param {Use} use @param {unknown} target */
function record(use, target) {
  const path = pathOf(target);
  if (path === undefined || !isNews(`${use} ${path}`)) return;
  // Loaders such as jiti and vite-node only read the code that they run.
  if (use === "module" || (use === "read" && SCRIPT.test(path))) becomeServer();
  send(use, path, use === "write" ? "-" : versionOf(path));
}

/** Only the program is reported, since arguments may be secrets. @param {unknown} program @param {unknown} [shell] */
function recordSpawn(program, shell) {
  const name = shell ? (SIMPLE_LINE.exec(String(program))?.[1] ?? "sh") : String(program);
  if (isNews(`spawn ${name}`)) send("spawn", /[\\/]/.test(name) ? paths.resolve(name) : name);
}

/** The project's code is about to run in this process, so the preload leaves the environment. */
function becomeServer() {
  if (!withheld) return;
  const records = withheld;
  withheld = undefined;
  append(`server ${process.pid} - \0${records.join("")}`);
  const folder = paths.dirname(__filename);
  const bunFlag = `--preload=${__filename}`;
  removeFrom("NODE_OPTIONS", `--require "${__filename.replace(/["\\]/g, "\\$&")}"`, " ");
  removeFrom("BUN_OPTIONS", bunFlag, " ");
  removeFrom("PYTHONPATH", folder, paths.delimiter);
  delete process.env[REPORT_VARIABLE];
  if (bun) {
    process.execArgv = process.execArgv.filter((flag) => flag !== bunFlag);
    startingEnvironment = { ...process.env };
  }
}

/** @param {string} variable @param {string} ours @param {string} separator */
function removeFrom(variable, ours, separator) {
  const value = process.env[variable];
  if (value === ours) delete process.env[variable];
  else if (value?.includes(ours)) {
    const pieces = [ours + separator, separator + ours, ours];
    process.env[variable] = pieces.reduce((rest, piece) => rest.replace(piece, ""), value);
  }
}

/** Runs `observer` unless another is running, since observers call `fs` too. @param {() => void} observer */
function observe(observer) {
  if (isObserving) return;
  isObserving = true;
  quietly(observer);
  isObserving = false;
}

/**
 * Has `observer` see the arguments of each call first. A proxy keeps the function's name, length and properties.
 * @param {any} owner @param {string} name @param {(args: any[], trap: AnyFunction) => void} observer
 */
function before(owner, name, observer) {
  if (typeof owner[name] !== "function") return;
  /** @type {ProxyHandler<any> & { apply: AnyFunction }} */
  const handler = {
    apply(target, self, args) {
      observe(() => observer(args, handler.apply));
      return Reflect.apply(target, self, args);
    },
    construct(target, args, newTarget) {
      observe(() => observer(args, handler.apply));
      return Reflect.construct(target, args, newTarget);
    },
  };
  owner[name] = new Proxy(owner[name], handler);
}

/** The stack frame that called a wrapped function; empty if there is none. @param {AnyFunction} trap */
function callerOf(trap) {
  const trace = { stack: "" };
  Error.captureStackTrace(trace, trap);
  return String(trace.stack).split("\n")[1] ?? "";
}

/**
 * Whether a read is a loader's. Node 20 has no hook for that, but reads modules through `fs`.
 * @param {unknown} target @param {AnyFunction} trap
 */
function isModuleRead(target, trap) {
  if (typeof target === "string") return require.cache[target]?.loaded === false;
  if (!(target instanceof URL) || INSTALLED.test(target.pathname)) return false;
  const caller = callerOf(trap);
  return caller === "" || caller.includes("node:internal/modules/");
}

/**
 * Whether a library lists a package's top folder, as yargs and others do to find its manifest.
 * @param {unknown} folder @param {AnyFunction} trap
 */
function isSearchForManifest(folder, trap) {
  const path = pathOf(folder);
  return (
    path !== undefined && versionOf(paths.join(path, "package.json")) !== "-" && /node_modules/.test(callerOf(trap))
  );
}

/** @param {unknown} flags */
function isForWriting(flags) {
  if (typeof flags === "number") return (flags & (constants.O_WRONLY | constants.O_RDWR)) !== 0;
  return typeof flags === "string" && /[wa+]/.test(flags);
}

function observeFiles() {
  /** @param {string} names @param {Parameters<typeof before>[2]} observer */
  const each = (names, observer) => {
    for (const name of names.split(" ")) {
      before(fs, name, observer);
      before(fs, `${name}Sync`, observer);
      before(fs.promises, name, observer);
    }
  };
  each("readFile createReadStream", ([file], trap) => record(isModuleRead(file, trap) ? "module" : "read", file));
  each("open", ([file, flags]) => record(isForWriting(flags) ? "write" : "read", file));
  // A server that finds no configuration file has used that fact.
  before(fs, "existsSync", ([file]) => {
    const path = pathOf(file);
    if (path && !SCRIPT.test(path) && !seen.has(`read ${path}`) && versionOf(path) === "-") record("read", path);
  });
  each("readdir opendir", ([folder], trap) => {
    if (!isSearchForManifest(folder, trap)) record("list", folder);
  });
  each("writeFile appendFile createWriteStream truncate unlink rm rmdir mkdir utimes", ([file]) =>
    record("write", file),
  );
  each("copyFile cp link symlink", ([, copy]) => record("write", copy));
  each("rename", ([from, to]) => {
    record("write", from);
    record("write", to);
  });
}

function observeProcesses() {
  const processes = require("node:child_process");
  // Every asynchronous way to start a process ends here, with any shell already in place.
  before(processes.ChildProcess.prototype, "spawn", ([{ file, args }]) => {
    const isShellLine = args.length === 3 && args[1] === "-c" && file === "/bin/sh";
    recordSpawn(isShellLine ? args[2] : file, isShellLine);
  });
  for (const name of ["spawnSync", "execFileSync"]) {
    before(processes, name, ([program, ...rest]) => {
      const shell = rest.find((argument) => argument?.shell);
      recordSpawn(shell && Array.isArray(rest[0]) ? [program, ...rest[0]].join(" ") : program, shell);
    });
  }
  before(processes, "execSync", ([line]) => recordSpawn(line, true));
  // A worker with options of its own does not inherit the preload.
  before(threads, "Worker", ([script, options]) => {
    const inherits = !bun && !options?.execArgv && !options?.env;
    if (!inherits && pathOf(script) !== undefined) recordSpawn("node");
  });
}

function observeNodeModules() {
  /** @type {AnyFunction} */
  const resolve = (specifier, context, next) => {
    const resolved = next(specifier, context);
    const { url } = resolved;
    if (url.startsWith("file:") && !INSTALLED.test(url)) observe(() => record("module", new URL(url)));
    return resolved;
  };
  Reflect.get(Module, "registerHooks")?.({ resolve });
}

function observeBun() {
  /** @param {{ path: string, importer: string }} request */
  const onResolve = ({ path, importer }) => {
    if (INSTALLED.test(importer) && !paths.isAbsolute(path)) return;
    observe(() => {
      const file = bun.resolveSync(path, paths.dirname(importer));
      if (paths.isAbsolute(file)) record("module", file);
    });
  };
  bun.plugin({ name: "mcp-reload", setup: (/** @type {any} */ build) => build.onResolve({ filter: /./ }, onResolve) });
  // Older releases are not known to show every import to a plugin.
  if (!bun.semver.satisfies(bun.version, ">=1.5.0")) send("partial");
  before(bun, "file", ([file]) => record("read", file));
  before(bun, "write", ([file]) => record("write", file?.name ?? file));
  before(bun, "$", () => recordSpawn("sh"));
  before(globalThis, "Worker", () => recordSpawn("bun"));
  for (const name of ["spawn", "spawnSync"]) {
    before(bun, name, (args) => {
      const at = Array.isArray(args[0]) ? 1 : 0;
      recordSpawn((args[0].cmd ?? args[0])[0]);
      // Bun's default is the environment that the process began with, preload and all.
      if (startingEnvironment && !args[at]?.env) args[at] = { ...args[at], env: startingEnvironment };
    });
  }
}

/** The real path of the main script, if there is one. */
function mainScript() {
  const named = process.argv[1];
  try {
    return named && paths.isAbsolute(named) ? realpathSync(named) : undefined;
  } catch {
    return undefined;
  }
}

function install() {
  const named = threads.isMainThread ? process.env[REPORT_VARIABLE] : threads.getEnvironmentData(REPORT_VARIABLE);
  if (typeof named !== "string") return;
  report = named;
  const main = threads.isMainThread ? mainScript() : undefined;
  if (main && PACKAGE_MANAGER.test(paths.basename(main))) return;
  if (threads.isMainThread) withheld = [];
  try {
    threads.setEnvironmentData(REPORT_VARIABLE, report);
    observeFiles();
    observeProcesses();
    if (bun) observeBun();
    else observeNodeModules();
    Module.syncBuiltinESMExports();
  } catch {
    send("partial");
  }
  if (!main) return;
  const recordMain = () => observe(() => record("module", main));
  if (bun || pathOf(main) === undefined || versionOf(`${report}.plan`) === "-") return recordMain();
  try {
    beginWarm(main, recordMain);
  } catch {
    recordMain();
  }
}

/** With `--warm`, the main script may wait, and is reported when it goes on. @param {string} main @param {() => void} recordMain */
function beginWarm(main, recordMain) {
  becomeServer();
  const isOwn = (/** @type {string} */ path) => !INSTALLED.test(path) && !path.startsWith(__dirname);
  require("./warm.cjs").begin({ report, main, send, isOwn, unseen: observe, recordMain });
}

quietly(install);
