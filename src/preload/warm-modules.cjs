// A spare's rehearsal for ES modules: it evaluates the dependencies that come before any module of the project that
// does something, and only compiles the others. This file also holds the module hook, which Node runs in the server's
// thread or, before 22.15, in a thread of its own.
"use strict";

const { readFileSync } = require("node:fs");
/** @type {any} */
const Module = require("node:module");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { MessageChannel, receiveMessageOnPort } = require("node:worker_threads");
const { isHarmlessModule } = require("./harmless.cjs");
const { intercept } = require("./intercept.cjs");

/** @typedef {import("./warm.cjs").Spare} Spare */
/** A module that was asked for; `url` is empty if there is none. @typedef {{ at: number, url: string }} Request */

/** Marks a copy of one of the project's modules, which is loaded only to see what it imports. */
const COPY = "mcp-reload-copy";
/** What the hook tells of. */
const [OFF, IMPORTS_OF_COPY, EVERY_IMPORT] = [0, 1, 2];
const EMPTY = "data:text/javascript,";

/** @type {{ port: import("node:worker_threads").MessagePort, mode: Int32Array }} */
let hook;
let count = 0;

/** @param {typeof hook} given */
exports.initialize = (given) => {
  hook = given;
};

/** @param {string} specifier @param {any} context @param {(specifier: string, context: any) => any} next */
exports.resolve = (specifier, context, next) => {
  if (hook.mode[0] === OFF) return next(specifier, context);
  const at = count++;
  const isOfCopy = context.parentURL?.includes(COPY) && context.parentURL.startsWith("file:");
  /** @param {any} resolved */
  const tell = (resolved) => {
    if (isOfCopy || hook.mode[0] === EVERY_IMPORT) hook.port.postMessage({ at, url: resolved?.url ?? "" });
    return isOfCopy ? { url: EMPTY, format: "module", importAttributes: {}, shortCircuit: true } : resolved;
  };
  /** @param {unknown} error */
  const fail = (error) => {
    if (!isOfCopy) throw error;
    return tell(undefined);
  };
  try {
    const result = next(specifier, context);
    return result instanceof Promise ? result.then(tell, fail) : tell(result);
  } catch (error) {
    return fail(error);
  }
};

class Graph {
  mode = new Int32Array(new SharedArrayBuffer(4));
  channel = new MessageChannel();

  /** Loaders are registered by now, so the hook comes first and sees what they make of each import. @param {Spare} spare */
  constructor(spare) {
    this.spare = spare;
    this.main = pathToFileURL(spare.main).href;
    const data = { port: this.channel.port2, mode: this.mode };
    if (Module.registerHooks) {
      exports.initialize(data);
      this.hooks = Module.registerHooks({ resolve: exports.resolve });
    } else {
      Module.register(pathToFileURL(__filename), { data, transferList: [data.port] });
    }
  }

  /** @param {string} url */
  isOwn(url) {
    return url.startsWith("file:") && this.spare.isOwn(fileURLToPath(url));
  }

  /** Loads and compiles `urls`, and returns what was asked for. The first import throws, so none is evaluated. @param {string[]} urls @param {number} mode */
  async link(urls, mode) {
    this.mode[0] = mode;
    await importAll([`${EMPTY}throw ${count++}`, ...urls]).catch(() => {});
    this.mode[0] = OFF;
    /** @type {Request[]} */
    const requests = [];
    const receive = () => receiveMessageOnPort(this.channel.port1);
    for (let next = receive(); next; next = receive()) requests.push(next.message);
    return requests.sort((one, other) => one.at - other.at).map(({ url }) => url);
  }

  /** What a module of the project imports, in order, after any loader has had its way. @param {string} url */
  async importsOf(url) {
    this.spare.hideCode(true);
    const imports = await this.link([`${url}${url.includes("?") ? "&" : "?"}${COPY}=${count++}`], IMPORTS_OF_COPY);
    this.spare.hideCode(false);
    return imports;
  }

  /**
   * Yields the dependencies in the order of evaluation, and each module of the project after its imports.
   * @param {string} url @param {Set<string>} seen @returns {AsyncGenerator<string>}
   */
  async *walk(url = this.main, seen = new Set([url])) {
    for (const next of await this.importsOf(url)) {
      if (seen.has(next) || next.endsWith(".json")) continue;
      seen.add(next);
      if (this.isOwn(next)) yield* this.walk(next, seen);
      else yield next;
    }
    yield url;
  }

  /** Whether evaluating `url`, as yielded by `walk`, may be done out of turn. @param {string} url */
  isHarmless(url) {
    if (!this.isOwn(url)) return url !== "";
    this.spare.hideCode(true);
    const source = readFileSync(fileURLToPath(url), "utf8");
    this.spare.hideCode(false);
    return url !== this.main && isHarmlessModule(source);
  }

  /** @param {string[]} evaluated */
  async check(evaluated) {
    const expected = [...evaluated];
    for await (const url of expected.length > 0 ? this.walk() : []) {
      if (!this.isHarmless(url) || (isDependency(url, this) && url !== expected.shift())) this.spare.giveUp("imports");
      if (expected.length === 0) break;
    }
    this.close();
  }

  close() {
    // Node keeps the text of a CommonJS file, and of each that it re-exports, as it looks for their exports.
    this.spare.forgetProject();
    this.hooks?.deregister();
    this.channel.port1.close();
  }
}

/** @param {string} url @param {Graph} graph */
function isDependency(url, graph) {
  return url.startsWith("file:") && !graph.isOwn(url);
}

/** One graph, as in a cold start, so that a top-level `await` holds up no more than it does there. @param {string[]} urls */
function importAll(urls) {
  return import(EMPTY + encodeURIComponent(urls.map((url) => `import ${JSON.stringify(url)};`).join("")));
}

/** `undefined` if the main script has no `import` declaration. @param {Spare} spare */
exports.rehearse = async (spare) => {
  if (spare.main.endsWith(".cjs")) return undefined;
  const graph = new Graph(spare);
  const order = [];
  for await (const url of graph.walk()) order.push(url);
  if (order.length === 1) return void graph.close();
  spare.forgetProject();

  const end = order.findIndex((url) => !graph.isHarmless(url));
  const evaluated = order.slice(0, end).filter((url) => isDependency(url, graph));
  const others = order.filter((url) => url && !graph.isOwn(url));
  for (const url of await graph.link(others, EVERY_IMPORT)) {
    if (graph.isOwn(url)) spare.giveUp("project");
    if (url.startsWith("file:")) spare.files.add(fileURLToPath(url));
  }
  // A dependency may also load the project's code with `require`.
  const undo = intercept(Module.prototype, "_compile", (call, args) =>
    spare.isOwn(args[1]) ? spare.giveUp("project") : call(args),
  );
  await importAll(evaluated);
  undo();
  const last = order[end] ?? "";
  return { end: last && fileURLToPath(last), check: () => graph.check(evaluated) };
};
