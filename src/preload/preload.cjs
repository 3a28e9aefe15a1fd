// Reports to mcp-reload which files a Node or Bun server loads, reads, writes and looks for.
// `report.rs` describes the records. This script must print nothing, throw nothing and change no result.
"use strict";

/** @typedef {Exclude<keyof typeof ROOM, "spawn" | "script" | "installed">} Use */
/** @typedef {(...args: any[]) => any} AnyFunction */

const fs = require("node:fs");
const paths = require("node:path");
const Module = require("node:module");
const { fileURLToPath } = require("node:url");
const threads = require("node:worker_threads");

const { accessSync, closeSync, constants, fstatSync, openSync, realpathSync, statSync, unlinkSync, writeSync } = fs;
/** @type {any} */
const bun = Reflect.get(globalThis, "Bun");

const REPORT_VARIABLE = "MCP_RELOAD_REPORT";
/** The size of the report, in MiB, at which each kind of record stops. `report.rs` gives the reasons. */
const ROOM = {
  found: 1,
  list: 1,
  read: 2,
  installed: 2,
  write: 4,
  append: 4,
  database: 4,
  spawn: 4,
  script: 4,
  module: 7,
};
const REPEATED = ["read", "write", "append"];
const MAX_REPEATS = 20;
const INSTALLED = /[\\/](node_modules|\.yarn)([\\/]|$)|[\\/]\.pnp\.(loader\.)?[cm]js$/;
const SCRIPT = /\.[cm]?[jt]sx?$/;
const PACKAGE_MANAGER = /^(np[mx]|pnp[mx]|yarn(pkg)?|corepack)(-cli|-[\d.]+)?(\.[cm]?js)?$/;
/** A shell line that only runs one program, and that program. */
const SIMPLE_LINE = /^\s*([\w./-]+)(?:\s[^;&|`$(\n]*)?$/;

/** @type {string} */
let report;
/** A launcher's records, which matter only if it goes on to run the project's code. @type {string[] | undefined} */
let withheld;
/** Each version of a path that has been reported, by the kind of record and the path. @type {Map<string, string[]>} */
const seen = new Map();
let reportMib = 0;
/** The environment that Bun gives a subprocess by default. @type {NodeJS.ProcessEnv | undefined} */
let startingEnvironment;
let isObserving = false;
/** Set while a spare rehearses the project's code, which it loads again when it is released. All threads share it. */
let isCodeHidden = new Int32Array(1);
/** The installed files that a spare has read. @type {Set<string> | undefined} */
let installedFiles;

/** @param {string} records */
function append(records) {
  try {
    const descriptor = openSync(report, constants.O_WRONLY | constants.O_APPEND);
    try {
      writeSync(descriptor, records);
      reportMib = fstatSync(descriptor).size >> 20;
    } finally {
      closeSync(descriptor);
    }
  } catch {
    // A report with a hole must not pass for a complete one.
    reportMib = ROOM.module;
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

/** @param {keyof typeof ROOM} kind @param {string} path */
function mayBeNews(kind, path) {
  const repeats = REPEATED.includes(kind) ? MAX_REPEATS : 1;
  return reportMib < ROOM[kind] && (seen.get(`${kind} ${path}`)?.length ?? 0) < repeats;
}

/** The absolute path that an argument of `fs` names, unless it is a descriptor. @param {unknown} target */
function absolute(target) {
  const name = target instanceof URL ? fileURLToPath(target) : Buffer.isBuffer(target) ? target.toString() : target;
  return typeof name !== "string" || name.includes("\0") ? undefined : paths.resolve(name);
}

/** That path, unless it is an installed file. @param {unknown} target */
function pathOf(target) {
  const path = absolute(target);
  return path === undefined || INSTALLED.test(path) || path.startsWith(__dirname) ? undefined : path;
}

/** @param {"installed" | "script" | "spawn"} kind @param {string} path */
function sendOnce(kind, path) {
  if (!mayBeNews(kind, path)) return;
  seen.set(`${kind} ${path}`, ["-"]);
  send(kind, path);
}

/** Installed modules are many, so only their folders are reported. @param {unknown} target */
function recordInstalled(target) {
  const path = absolute(target);
  if (path && SCRIPT.test(path) && path.includes("node_modules")) sendOnce("installed", paths.dirname(path));
}

/** A launcher may hand the project's code to a process that does not report. @param {unknown} args @param {string} [folder] */
function recordScripts(args, folder = ".") {
  for (const argument of Array.isArray(args) ? args : []) {
    const path = /\.([cm]?[jt]s|py)$/.test(argument) ? pathOf(paths.resolve(folder, argument)) : undefined;
    if (path && versionOf(path) !== "-") sendOnce("script", path);
  }
}

/** @param {string} path */
function isOwn(path) {
  return paths.isAbsolute(path) && pathOf(path) !== undefined;
}

/** @param {string} path */
function versionOf(path) {
  try {
    const found = statSync(path, { bigint: true, throwIfNoEntry: false });
    return found ? `${found.mtimeNs}:${found.size}` : "-";
  } catch {
    return "-";
  }
}

/** @param {Use} use @param {unknown} target */
function record(use, target) {
  const path = reportMib < ROOM[use] ? pathOf(target) : undefined;
  if (path === undefined && (use === "module" || use === "read")) recordInstalled(target);
  if (path === undefined && use === "read" && typeof target === "string") installedFiles?.add(paths.resolve(target));
  if (path === undefined || !mayBeNews(use, path)) return;
  if (isCodeHidden[0] && (use === "module" || SCRIPT.test(path))) return;
  const versions = seen.get(`${use} ${path}`) ?? [];
  const version = versionOf(path);
  if (versions.at(-1) === version) return;
  seen.set(`${use} ${path}`, [...versions, version]);
  // Loaders such as jiti and vite-node only read the code that they run.
  if (use === "module" || (use === "read" && SCRIPT.test(path))) becomeServer();
  send(use, path, version);
}

/**
 * A write that is bound to fail only looks at its path.
 * @param {unknown} target
 * @param {{ exists?: boolean, use?: Use, isInPlace?: boolean }} how `exists` is what the call needs of the path.
 */
function recordWrite(target, { exists, use = "write", isInPlace } = {}) {
  const path = pathOf(target);
  if (path === undefined || !mayBeNews(use, path)) return;
  const isThere = versionOf(path) !== "-";
  let willFail = exists === !isThere;
  try {
    accessSync(isThere && isInPlace ? path : paths.dirname(path), constants.W_OK);
  } catch (error) {
    // `mkdir` and `cp` may make the folders above their path.
    willFail ||= isInPlace || Reflect.get(Object(error), "code") !== "ENOENT";
  }
  record(willFail ? "found" : use, path);
}

/** @param {unknown} target @param {string | number} flags */
function recordOpen(target, flags) {
  /** @param {RegExp} letters @param {number} bits */
  const has = (letters, bits) => (typeof flags === "number" ? (flags & bits) !== 0 : letters.test(flags));
  const { O_APPEND, O_CREAT, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY } = constants;
  if (!has(/w|x|a(?!.*\+)/, O_WRONLY | O_TRUNC | O_EXCL)) record("read", target);
  if (!has(/[wa+]/, O_WRONLY | O_RDWR | O_EXCL)) return;
  const exists = has(/x/, O_EXCL) ? false : has(/[wa]/, O_CREAT) ? undefined : true;
  recordWrite(target, { exists, use: has(/a/, O_APPEND) ? "append" : "write", isInPlace: true });
}

/** The runtime lists the folders below by itself. @param {unknown} target @param {boolean} [isRecursive] */
function recordList(target, isRecursive) {
  const folder = pathOf(target);
  if (folder === undefined || !mayBeNews("list", folder)) return;
  record("list", folder);
  for (const entry of isRecursive ? fs.readdirSync(folder, { withFileTypes: true }) : []) {
    if (entry.isDirectory() && entry.name !== ".git") recordList(paths.join(folder, entry.name), true);
  }
}

/** Only the program is reported, since arguments may be secrets. @param {unknown} program @param {unknown} [shell] */
function recordSpawn(program, shell) {
  const name = shell ? (SIMPLE_LINE.exec(String(program))?.[1] ?? "sh") : String(program);
  sendOnce("spawn", /[\\/]/.test(name) ? paths.resolve(name) : name);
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

/**
 * Has `observer` see the result, the arguments and `this` of each call that returns.
 * @param {any} owner @param {string} name @param {(result: any, args: any[], self?: any) => void} observer
 */
function after(owner, name, observer) {
  owner[name] = new Proxy(owner[name], {
    apply(target, self, args) {
      const result = Reflect.apply(target, self, args);
      observe(() => observer(result, args, self));
      return result;
    },
  });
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
 * Whether a listing is a library's own business: of a package's top folder, as yargs does to find its manifest, or of
 * a cache in the temporary folder, as tsx does.
 * @param {unknown} folder @param {AnyFunction} trap
 */
function isLibrarysSearch(folder, trap) {
  const path = pathOf(folder);
  if (path === undefined) return false;
  const isCache = paths.dirname(path) === require("node:os").tmpdir();
  return (isCache || versionOf(paths.join(path, "package.json")) !== "-") && /node_modules/.test(callerOf(trap));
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
  each("readFile createReadStream openAsBlob", ([file], trap) =>
    record(isModuleRead(file, trap) ? "module" : "read", file),
  );
  before(process, "loadEnvFile", ([file]) => record("read", file ?? ".env"));
  each("exists stat lstat access", ([file]) => record("found", file));
  each("readdir opendir", ([folder, options], trap) => {
    if (!isLibrarysSearch(folder, trap)) recordList(folder, options?.recursive);
  });
  each("open", ([file, flags]) => recordOpen(file, typeof flags === "function" ? "r" : (flags ?? "r")));
  each("writeFile", ([file, , options]) => recordOpen(file, options?.flag ?? "w"));
  each("appendFile", ([file, , options]) => recordOpen(file, options?.flag ?? "a"));
  each("createWriteStream", ([file, options]) => recordOpen(file, options?.flags ?? "w"));
  each("truncate unlink rm rmdir utimes", ([file]) => recordWrite(file, { exists: true }));
  each("mkdir", ([folder]) => recordWrite(folder, { exists: false }));
  each("link symlink", ([, link]) => recordWrite(link, { exists: false }));
  each("copyFile cp", ([source, copy]) => {
    record("read", source);
    recordWrite(copy);
  });
  each("rename", ([from, to]) => {
    recordWrite(from, { exists: true });
    if (fs.existsSync(from)) recordWrite(to);
  });
}

/** The databases that are wrapped already. */
const databaseModules = new WeakSet();

/** A database's native code opens its file out of sight of `fs`. @param {any} exports */
function observeDatabases(exports) {
  if (databaseModules.has(exports)) return;
  databaseModules.add(exports);
  for (const name of ["Database", "DatabaseSync"]) before(exports, name, ([file]) => recordDatabase(file));
}

/** @param {unknown} file */
function recordDatabase(file) {
  if (file && file !== ":memory:") record("database", file);
}

/** A new thread loads this script again, and fails if the state folder has been deleted. */
function keepScriptInPlace() {
  if (versionOf(__filename) !== "-") return;
  fs.mkdirSync(__dirname, { recursive: true, mode: 0o700 });
  fs.writeFileSync(__filename, "");
}

function observeProcesses() {
  const processes = require("node:child_process");
  // Every asynchronous way to start a process ends here, with any shell already in place.
  before(processes.ChildProcess.prototype, "spawn", ([{ file, args, cwd }]) => {
    const isShellLine = args.length === 3 && args[1] === "-c" && file === "/bin/sh";
    recordSpawn(isShellLine ? args[2] : file, isShellLine);
    recordScripts(isShellLine ? args[2].split(" ") : args, cwd);
  });
  for (const name of ["spawnSync", "execFileSync"]) {
    before(processes, name, ([program, ...rest]) => {
      const shell = rest.find((argument) => argument?.shell);
      recordSpawn(shell && Array.isArray(rest[0]) ? [program, ...rest[0]].join(" ") : program, shell);
      recordScripts(rest[0], rest[1]?.cwd);
    });
  }
  before(processes, "execSync", ([line]) => recordSpawn(line, true));
  // A worker with options of its own does not inherit the preload.
  before(threads, "Worker", ([script, options]) => {
    const inherits = !bun && !options?.execArgv && !options?.env;
    if (!inherits && pathOf(script) !== undefined) recordSpawn("node");
    keepScriptInPlace();
  });
  before(Module, "register", keepScriptInPlace);
}

/** @param {string} specifier @param {any} context @param {AnyFunction} next */
function resolve(specifier, context, next) {
  /** @type {string | undefined} */
  let url;
  try {
    const resolved = next(specifier, context);
    url = resolved.url;
    return resolved;
  } finally {
    observe(() => onResolved(url, specifier, context));
  }
}

/** @param {string | undefined} url `undefined` if there is no such module. @param {string} specifier @param {any} context */
function onResolved(url, specifier, { parentURL }) {
  if (url === undefined) {
    if (/^[./]|^file:/.test(specifier)) record("found", new URL(specifier, parentURL));
  } else if (url === "node:sqlite") {
    observeDatabases(require(url));
    Module.syncBuiltinESMExports();
  } else if (url.startsWith("file:")) record("module", new URL(url));
}

function observeNodeModules() {
  after(Module, "_findPath", (found, [request, folders]) => {
    if (found || !(request.startsWith(".") || paths.isAbsolute(request))) return;
    const stem = paths.resolve(folders?.[0] ?? "", request);
    for (const ending of ["", ".js", ".json"]) record("found", stem + ending);
  });
  after(process, "dlopen", (_, [addon]) => observeDatabases(addon.exports));
  // In the thread of `module.register`, many releases of Node 22 and 24 cannot chain such a hook to a loader's.
  if (!Reflect.get(threads, "isInternalThread")) Reflect.get(Module, "registerHooks")?.({ resolve });
}

/** Bun's native code opens databases and lists folders. A glob is taken to list the folders that lead to its matches. */
function observeBunsLibraries() {
  // @ts-expect-error Only Bun has this module.
  const { Database } = require("bun:sqlite");
  for (const name of ["prepare", "run", "exec"]) {
    after(Database.prototype, name, (_, __, database) => recordDatabase(database.filename));
  }
  const { scanSync } = bun.Glob.prototype;
  for (const name of ["scan", "scanSync"]) {
    after(bun.Glob.prototype, name, (_, [where], glob) => {
      const top = paths.resolve(typeof where === "string" ? where : (where?.cwd ?? ""));
      if (top !== process.cwd()) record("list", top);
      for (const match of reportMib < ROOM.list ? scanSync.call(glob, where) : []) {
        const parent = paths.dirname(paths.resolve(top, match));
        record("list", parent);
        for (let above = parent; above.length > top.length; above = paths.dirname(above)) record("list", above);
      }
    });
  }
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
  before(bun, "write", ([file]) => recordWrite(file?.name ?? file));
  observeBunsLibraries();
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
  /** @type {any} */
  const shared = threads.isMainThread
    ? { report: process.env[REPORT_VARIABLE], isCodeHidden: new Int32Array(new SharedArrayBuffer(4)) }
    : threads.getEnvironmentData(REPORT_VARIABLE);
  if (typeof shared?.report !== "string") return;
  ({ report, isCodeHidden } = shared);
  const main = threads.isMainThread ? mainScript() : undefined;
  if (main && PACKAGE_MANAGER.test(paths.basename(main))) return;
  if (threads.isMainThread) withheld = [];
  try {
    threads.setEnvironmentData(REPORT_VARIABLE, shared);
    observeFiles();
    observeProcesses();
    if (bun) observeBun();
    else observeNodeModules();
    Module.syncBuiltinESMExports();
  } catch {
    send("partial");
  }
  if (!main || !isOwn(main)) return;
  const recordMain = () => observe(() => record("module", main));
  becomeServer();
  if (!bun) send(...warmability());
  if (versionOf(`${report}.gate`) === "-") return recordMain();
  const files = new Set();
  installedFiles = files;
  const hideCode = (/** @type {boolean} */ isHidden) => void Atomics.store(isCodeHidden, 0, Number(isHidden));
  const onRelease = () => {
    installedFiles = undefined;
    recordMain();
  };
  require("./warm.cjs").begin({ report, main, send, isOwn, hideCode, files, onRelease });
}

/** The record that says whether a spare with this process's options could wait. @returns {[string, string?]} */
function warmability() {
  const words = [...(process.env.NODE_OPTIONS ?? "").split(" "), ...process.execArgv];
  const flags = words.flatMap((word) => (word.startsWith("--") ? word.split(/=(.*)/s, 2) : [word]));
  const loaded = flags.filter((_, at) =>
    /^(-r|--require|--import|--(experimental-)?loader)$/.test(flags[at - 1] ?? ""),
  );
  if (loaded.some((name) => /^["./]|^file:|^\w:/.test(name) && !INSTALLED.test(name))) return ["cold", "project"];
  return flags.some((flag) => /^--inspect(-brk|-wait)?$/.test(flag)) ? ["cold", "holding"] : ["warmable"];
}

quietly(install);
for (const file of Object.keys(require.cache)) if (file.startsWith(__dirname)) delete require.cache[file];
