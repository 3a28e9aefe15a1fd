// A spare's rehearsal for CommonJS. It runs the project's code up to its first statement that does something, and then
// forgets the project's modules. The dependencies stay, each loaded just as a cold start would have loaded it.
"use strict";

/** @type {any} */
const Module = require("node:module");
const { harmlessLength } = require("./harmless.cjs");
const { intercept } = require("./intercept.cjs");

/** @typedef {import("./warm.cjs").Spare} Spare */
/**
 * A `require` of a dependency by the project, as it went in the first rehearsal.
 * @typedef {{ file: string, before: string, after: string, isSlow: boolean, members: PropertyDescriptorMap }} Step
 */

const PAUSE = Symbol.for("mcp-reload:pause");
const PRINTS = /** @type {const} */ (["log", "info", "warn", "error", "debug"]);

function state() {
  return JSON.stringify([Object.entries(process.env).sort(), process.cwd()]);
}

/** @param {string} wanted */
function restore(wanted) {
  const [variables, folder] = JSON.parse(wanted);
  const kept = Object.fromEntries(variables);
  for (const name of Object.keys(process.env)) if (!(name in kept)) delete process.env[name];
  for (const name in kept) if (process.env[name] !== kept[name]) process.env[name] = kept[name];
  if (folder !== process.cwd()) process.chdir(folder);
}

class Rehearsal {
  /** @type {Step[]} */
  steps = [];
  /** How many of the steps have been taken again; `undefined` in the first rehearsal. @type {number | undefined} */
  taken;
  isInDependency = false;
  /** The words in the harmless code, among which are the members that it takes from dependencies. */
  words = new Set();
  end = "";
  onLastStep = () => {};
  /** Dependencies keep this as `require.main`, so the real start uses it too. */
  main = new Module("", null);

  /** @param {Spare} spare */
  constructor(spare) {
    this.spare = spare;
  }

  loadMain() {
    for (const key of Reflect.ownKeys(this.main)) delete this.main[key];
    Object.assign(this.main, new Module(this.spare.main, null), { id: "." });
    Reflect.set(process, "mainModule", this.main);
    require.cache[this.spare.main] = this.main;
    this.main.load(this.spare.main);
  }

  run() {
    const began = state();
    const undoes = [
      intercept(Module, "_load", (call, args) => this.onRequire(call, args)),
      intercept(Module.prototype, "_compile", (call, args) => this.onCompile(call, args)),
      // The real start prints it.
      ...PRINTS.map((name) => intercept(console, name, (call, args) => this.isInDependency && call(args))),
    ];
    this.spare.hideCode(true);
    try {
      this.loadMain();
    } catch {
      // This is the pause, or an error in the project's own code, which is for the real start to report.
    }
    this.spare.hideCode(false);
    for (const undo of undoes) undo();
    this.spare.forgetProject();
    Reflect.set(process, "mainModule", undefined);
    restore(began);
  }

  /** @param {(args: any[]) => any} call @param {any[]} args */
  onCompile(call, args) {
    const [source, file, format] = args;
    if (!this.spare.isOwn(file)) return call(args);
    if (this.isInDependency) this.spare.giveUp("project");
    const head = source.slice(0, format?.startsWith("module") ? 0 : harmlessLength(source));
    for (const word of head.split(/[^\w$]+/)) this.words.add(word);
    if (head === source) return call(args);
    call([head, file]);
    this.end ||= /\.c?js$/.test(file) ? `${file}:${head.split("\n").length}` : file;
    throw PAUSE;
  }

  /** @param {(args: any[]) => any} call @param {any[]} args */
  onRequire(call, args) {
    const [request, parent] = args;
    if (this.isInDependency || !this.spare.isOwn(parent?.filename ?? "")) return call(args);
    const file = Module._resolveFilename(request, parent);
    if (this.spare.isOwn(file)) return call(args);
    const [before, count] = [state(), Object.keys(require.cache).length];
    if (this.taken === undefined) {
      const exported = this.load(() => call(args));
      const members = Object.getOwnPropertyDescriptors(Object(exported));
      this.steps.push({ file, before, after: state(), isSlow: Object.keys(require.cache).length > count, members });
      return exported;
    }
    const step = this.steps[this.taken++];
    if (step?.file !== file) return this.spare.giveUp("imports");
    if (step.before !== before) this.spare.giveUp("environment");
    const exported = call(args);
    // A later dependency may have replaced a member that the project takes here.
    const isReplaced = (/** @type {string} */ name) =>
      !Object.is(Object.getOwnPropertyDescriptor(Object(exported), name)?.value, step.members[name]?.value);
    if (Object.keys(step.members).some((name) => this.words.has(name) && isReplaced(name)))
      this.spare.giveUp("imports");
    const loaded = require.cache[file];
    if (step.isSlow && loaded) loaded.parent = parent;
    if (step.after !== before) restore(step.after);
    if (this.taken === this.steps.length) this.onLastStep();
    return exported;
  }

  /** @param {() => unknown} action */
  load(action) {
    this.isInDependency = true;
    this.spare.hideCode(false);
    try {
      return action();
    } catch {
      return this.spare.giveUp("import");
    } finally {
      this.spare.hideCode(true);
      this.isInDependency = false;
    }
  }

  check() {
    this.taken = 0;
    this.onLastStep = () => {
      throw PAUSE;
    };
    this.run();
    if (this.taken < this.steps.length) this.spare.giveUp("imports");
  }

  start() {
    this.taken = 0;
    this.onLastStep = intercept(Module, "_load", (call, args) => this.onRequire(call, args));
    this.loadMain();
  }
}

/** @param {Spare} spare */
exports.rehearse = (spare) => {
  const rehearsal = new Rehearsal(spare);
  rehearsal.run();
  const { steps, end } = rehearsal;
  while (steps.at(-1)?.isSlow === false) steps.pop();
  if (steps.length === 0) return { end, check: () => {} };
  rehearsal.check();
  return { end, check: () => rehearsal.check(), start: () => rehearsal.start() };
};
