// Module hooks that tell mcp-reload which modules the project's code imports, for `--warm`.
// Node runs them in the server's thread, or before 22.15 in a thread of their own, where `next` gives a promise.
"use strict";

const { closeSync, constants, openSync, writeSync } = require("node:fs");
const { fileURLToPath } = require("node:url");

/** @typedef {{ report: string, spare: string, folder: string, isPreloading: Int32Array }} Setup */

const INSTALLED = /\/(node_modules|\.yarn)\//;
const SCRIPT = /\.[cm]?js$/;

/** @type {Setup} */
let setup;
/** @type {Set<string>} */
const loaded = new Set();
/** The importer of each dependency that is resolved and not loaded: `import.meta.resolve` loads nothing. */
const importers = new Map();

/** @param {string} kind @param {string} text */
function send(kind, text) {
  try {
    const descriptor = openSync(setup.report, constants.O_WRONLY | constants.O_APPEND);
    try {
      writeSync(descriptor, `${kind} ${process.pid} - ${text}\0`);
    } finally {
      closeSync(descriptor);
    }
  } catch {}
}

function isOwn(url = "") {
  return url.startsWith("file:") && !INSTALLED.test(url) && url !== setup.spare;
}

/** @param {string} url @param {any} context */
function onResolved(url, { parentURL, conditions }) {
  // `warm.cjs` sees `require` for itself, on every release of Node.
  if (setup.isPreloading[0] || !isOwn(parentURL) || parentURL === setup.folder) return;
  if (![...conditions].includes("import")) return;
  if (isOwn(url)) send("import", `own\t${parentURL}\t${url}`);
  else if (!url.startsWith("file:") || !SCRIPT.test(url)) return;
  else if (loaded.has(url)) send("import", `package\t${parentURL}\t${url}`);
  else {
    send("import", `own\t${parentURL}\t${url}`);
    importers.set(url, parentURL);
  }
}

/** @param {Setup} given */
exports.initialize = (given) => {
  setup = given;
};

/** @param {string} specifier @param {any} context @param {(specifier: string, context: any) => any} next */
exports.resolve = (specifier, context, next) => {
  const asked = context.parentURL === setup.spare ? { ...context, parentURL: setup.folder } : { ...context };
  /** @param {{ url: string }} resolved */
  const note = (resolved) => {
    onResolved(resolved.url, asked);
    return resolved;
  };
  const result = next(specifier, asked);
  return result instanceof Promise ? result.then(note) : note(result);
};

/** @param {string} url */
function onLoad(url) {
  if (setup.isPreloading[0] && isOwn(url)) {
    send("cold", "project");
    throw new Error("a spare loads none of the project's code");
  }
  if (loaded.has(url)) return;
  loaded.add(url);
  if (importers.has(url)) send("import", `package\t${importers.get(url)}\t${url}`);
  if (setup.isPreloading[0] && url.startsWith("file:")) send("dependency", fileURLToPath(url));
}

/** @param {string} url @param {any} context @param {(url: string, context: any) => any} next */
exports.load = (url, context, next) => {
  onLoad(url);
  return next(url, context);
};

/**
 * Stands for both hooks in the server's thread, where a `load` hook breaks CommonJS in many releases.
 * @param {string} specifier @param {any} context @param {(specifier: string, context: any) => any} next
 */
exports.resolveAndLoad = (specifier, context, next) => {
  const resolved = exports.resolve(specifier, context, next);
  const mayBeMeta = isOwn(context.parentURL);
  if (!(mayBeMeta && /import_meta/.test(String(new Error().stack)))) onLoad(resolved.url);
  return resolved;
};
