// Finds how much of a JavaScript file a spare may run. A harmless statement has no effect outside its module, apart
// from `require`, prints and variables. V8 says where each statement ends, and its outline is matched against a short list.
"use strict";

const { Script } = require("node:vm");

const GAP = /(?:\s|\/\/.*|\/\*[\s\S]*?\*\/|^#!.*)*/y;
const STRING = /"(?:\\[\s\S]|[^"\\\n])*"|'(?:\\[\s\S]|[^'\\\n])*'|`(?:\\[\s\S]|\$(?!\{)|[^`\\$])*`/;
const TOKEN = new RegExp(`//.*|/\\*[\\s\\S]*?\\*/|${STRING.source}|[\\w$]+|[\\s\\S]`, "g");
/** A statement that seems to end in more places than this is taken to do something. */
const MOST_ENDS = 300;

const DECLARATION = /^(?:const|let|var) ?([\w$]+|\{[\w$:,]*\})(?:=|$)/;
const TARGETS = /^(?:(?:module\.exports(?:\.[\w$]+)?|exports\.[\w$]+|process\.env(?:\.\w+|\[""\]))(?:=|\?\?=|\|\|=))+/;
const FUNCTION = /^(?:async ?)?(?:function\b.*\}$|[\w$]+=>|\([^()]*\)=>)/s;
const PLAIN_CLASS = /^class [\w$]+(?: extends Error)?\{(?!.*\bstatic\b)/s;
/** What tsc and esbuild put at the top of a file. */
const HELPER = /^var __\w+=(?:\(this&&this\.__\w+\)\|\||Object\.[\w.]+$)|^__(?:export|name)\(/;
const READS = /process\.env(?:\.\w+|\[""\])|require\(""\)(?:\.[\w$]+(?![\w$(]))?/g;
const CALLS =
  /(?<![\w$.])(?:console\.(?:log|info|warn|error|debug)|\w*dotenv\w*(?:\.default)?\.config|path\.(?:join|resolve)|Number|__importDefault|__importStar|__toESM|__toCommonJS)\(|^Object\.defineProperty\(exports,/g;
const CONSTANTS = ["true", "false", "null", "undefined", "void", "__dirname", "__filename"];

/** @param {string} text */
function compiles(text) {
  try {
    return Boolean(new Script(text));
  } catch {
    return false;
  }
}

/** @param {string} source @param {number} from */
function afterGap(source, from) {
  GAP.lastIndex = from;
  return from + (GAP.exec(source)?.[0].length ?? 0);
}

/** Where the statement at `from` ends, if it has an end. @param {string} source @param {number} from */
function endOf(source, from) {
  let [depth, ends] = [0, 0];
  for (const { 0: token, index } of source.slice(from).concat("\n").matchAll(TOKEN)) {
    depth += Number(/^[([{]$/.test(token)) - Number(/^[)\]}]$/.test(token));
    const end = Math.min(from + index + token.length, source.length);
    if (depth > 0 || !/^[;}\n]$/.test(token)) continue;
    const goesOn = token !== ";" && /[([.`+\-*/%,?:=&|<>^]/.test(source[afterGap(source, end)] ?? "");
    if (!goesOn && compiles(source.slice(from, end))) return end;
    if (++ends > MOST_ENDS) break;
  }
  return undefined;
}

/** A statement with no comments, needless spaces or last semicolon, and with each string emptied. @param {string} text */
function outlineOf(text) {
  const bare = text.replace(TOKEN, (it) => (/^\/[/*]/.test(it) ? " " : /^["'`][\s\S]/.test(it) ? '""' : it));
  return bare
    .replace(/\s+/g, " ")
    .replace(/ (?![\w$])|(?<![\w$]) /g, "")
    .replace(/;$/, "");
}

/** Whether `outline` only combines constants, the module's own names and the listed calls. @param {string} outline @param {Set<string>} names */
function isValue(outline, names) {
  const rest = outline
    .replace(CALLS, "{")
    .replace(READS, "0")
    .replace(/[{,][\w$]+:|[=!]==|\b\d+(\.\d+)?/g, ",");
  const words = rest.match(/[\w$]+/g) ?? [];
  return !/[(.=`/]|\+\+|--|[\w$\])}]\[/.test(rest) && words.every((word) => names.has(word));
}

/** @param {string} text @param {Set<string>} names The names that the module has declared so far. @param {RegExp} [barred] */
function isHarmless(text, names, barred) {
  const outline = outlineOf(text.replace(/^require\(["']dotenv["']\)/, "dotenv"));
  const defined = /^(?:async )?(?:function\*? ?|class )([\w$]+)/.exec(outline)?.[1];
  if (defined) {
    names.add(defined);
    return (FUNCTION.test(outline) || PLAIN_CLASS.test(outline)) && compiles(`(${text}\n)`);
  }
  const declaration = DECLARATION.exec(outline);
  const value = outline.slice((declaration ?? TARGETS.exec(outline))?.[0].length ?? 0);
  // Members may only be taken straight from `require`, where the rehearsal checks them.
  if (declaration?.[1]?.startsWith("{") && value !== 'require("")') return false;
  // The conditional does not compile if a comma brings in a second declaration.
  const isFunction = FUNCTION.test(value) && compiles(`0?${text.slice(text.indexOf("=") + 1).replace(/;$/, "")}\n:0`);
  const isPlain = isFunction || HELPER.test(outline) || (!barred?.test(outline) && isValue(value, names));
  for (const name of declaration?.[1]?.match(/[\w$]+/g) ?? []) names.add(name);
  return isPlain;
}

/** The length of the harmless statements at the top of a script. @param {string} source @param {RegExp} [barred] What no value may use. */
function harmlessLength(source, barred) {
  const names = new Set(CONSTANTS);
  let at = afterGap(source, 0);
  while (at < source.length) {
    const end = endOf(source, at);
    if (end === undefined || !isHarmless(source.slice(at, end), names, barred)) break;
    at = afterGap(source, end);
  }
  return at;
}

/** Whether an ES module only defines things. No spare runs it, so it may not use variables either. @param {string} source */
function isHarmlessModule(source) {
  const script = source
    .replace(/^(?:import|export)\s[\w$\s{},*]*?from\s*["'][^"'\n]*["']|^import\s*["'][^"'\n]*["']/gm, "")
    .replace(/^export\s*\{[\w$\s,]*\}|^export\s+(?:default\s+)?/gm, "");
  return harmlessLength(script, /\b(?:process|require|path)\b|dotenv/) === script.length;
}

module.exports = { harmlessLength, isHarmlessModule };
