// Finds a function's file and export, by Fission's rules for entry points.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { inspect } = require("node:util");
const vm = require("node:vm");
const { reportRefusedWrites } = require("./refusals.cjs");

/**
 * @typedef {object} FunctionLoadRequest
 * @property {string} filepath the function's file or folder
 * @property {string} [functionName] the entry point
 * @property {Record<string, string>} [env]
 * @property {boolean} [readOnly]
 * @property {boolean} [rehearsal]
 */

/** @typedef {Function | {fetch: Function}} Exported */

const extensions = [".js", ".mjs", ".cjs"];

/** A mistake in the entry point, where a stack would not help. */
class EntryError extends Error {}

/**
 * @param {FunctionLoadRequest} message
 * @returns {Promise<Exported>}
 */
async function load({ filepath, functionName = "", env, readOnly, rehearsal }) {
  if (readOnly) reportRefusedWrites();
  const isFolder = fs.statSync(filepath).isDirectory();
  Object.assign(process.env, env);
  process.chdir(isFolder ? filepath : path.dirname(filepath));
  const { file, name } = isFolder ? locate(filepath, functionName) : { file: filepath, name: functionName };
  const exports = await evaluate(file);
  if (rehearsal) delete require.cache[file];
  return pick(exports, file, name);
}

/** @param {string} file */
function isFile(file) {
  return fs.existsSync(file) && fs.statSync(file).isFile();
}

/**
 * @param {string} folder
 * @param {string} name a script, with or without its extension
 */
function script(folder, name) {
  const base = path.join(folder, name);
  return [...extensions.map((extension) => base + extension), base, path.join(base, "index.js")].find(isFile);
}

/**
 * Splits an entry point, FILE.EXPORT, FILE or EXPORT, within a folder.
 * @param {string} folder
 * @param {string} entry
 * @returns {{file: string, name: string}}
 */
function locate(folder, entry) {
  const dot = entry.lastIndexOf(".");
  const whole = entry && script(folder, entry);
  if (whole) return { file: whole, name: "" };
  const file = dot > 0 ? script(folder, entry.slice(0, dot)) : mainScript(folder);
  if (file) return { file, name: entry.slice(dot + 1) };
  throw new EntryError(
    entry
      ? `entrypoint ${entry} names no script in ${folder}; write FILE.EXPORT, such as index.handler`
      : `${folder} has no script to load; add index.js, or set main in package.json`,
  );
}

/** @param {string} folder */
function mainScript(folder) {
  const manifest = path.join(folder, "package.json");
  const main = isFile(manifest) ? require(manifest).main : undefined;
  for (const name of [main, "index", "main", "dist/index"]) {
    const file = typeof name === "string" && script(folder, name);
    if (file) return file;
  }
  const first = fs.readdirSync(folder).sort().find((name) => extensions.includes(path.extname(name)));
  if (!first && main) {
    const fix = "commit it, or add a build script that makes it";
    throw new EntryError(`${manifest} names ${main} as main, which is missing; ${fix}`);
  }
  return first && path.join(folder, first);
}

/**
 * Prefers require(), which is much the faster, and takes most ES modules too.
 * @param {string} file
 * @returns {Promise<any>}
 */
async function evaluate(file) {
  try {
    return require(file);
  } catch (/** @type {any} */ error) {
    const needsImport = error?.code === "ERR_REQUIRE_ESM" || error?.code === "ERR_REQUIRE_ASYNC_MODULE";
    // Before Node 20.19, require() reads a module's syntax as a mistake.
    if (!needsImport && !(error instanceof SyntaxError && !process.features.require_module)) throw error;
    return import(pathToFileURL(file).href);
  }
}

/** @param {any} value */
function isHandler(value) {
  return typeof value === "function" || typeof value?.fetch === "function";
}

/**
 * @param {any} exports
 * @param {string} file
 * @param {string} entry an export, after an optional "FILE."
 * @returns {Exported}
 */
function pick(exports, file, entry) {
  // TypeScript's CommonJS output nests a default export one level deeper.
  const layers = [exports, exports?.default, exports?.default?.default].filter(Boolean);
  const name = entry.slice(entry.lastIndexOf(".") + 1);
  const named = layers.find((layer) => Object.hasOwn(layer, name) && isHandler(layer[name]));
  if (named) return name === "fetch" && typeof named !== "function" ? named : named[name];

  // The entry can also be just the file, whose name is lost if it came as a literal or a download.
  const { name: stem, base, ext } = path.parse(file);
  const wantsDefault = ["", "default", stem, base].includes(entry) || (!ext && !entry.includes("."));
  const standard = layers.findLast(isHandler);
  if (wantsDefault && standard) return standard;

  const names = new Set(layers.flatMap((layer) =>
    Object.keys(layer).filter((key) => key !== "default" && isHandler(layer[key]))));
  let fix = "export one, as in module.exports = async (context) => ({ status: 200 })";
  if (standard) fix = "remove entrypoint to use its default export";
  if (names.size > 0) fix = `set entrypoint to one of: ${[...names].map((key) => `${stem}.${key}`).join(", ")}`;
  const wanted = wantsDefault ? "default function" : `function named ${name}`;
  throw new EntryError(`${file} exports no ${wanted}; ${fix}`);
}

/**
 * Leaves in a stack only the frames of the user's code.
 * A brace after the last one opens the error's properties.
 * @param {string} text
 */
const withoutOurFrames = (text) => text.replace(/\n +at (.*?)(?=( \{)?$)/gm, (frame) =>
  (frame.includes(__dirname) || /\bnode:/.test(frame) ? "" : frame));

/**
 * Describes a failed load for the user: with file and line, without our frames or Node's.
 * @param {unknown} error
 */
function describe(error) {
  if (error instanceof EntryError) return error.message;
  if (!(error instanceof Error)) return `the module threw ${inspect(error)}`;
  let text = error.stack ?? String(error);
  if (text.startsWith("SyntaxError")) {
    // Node keeps the place of an ES module's syntax error hidden, and adds it
    // to the stack only when the error passes through a script.
    try {
      vm.runInNewContext("throw error", { error }, { filename: __filename });
    } catch {
      if (error.stack && !error.stack.startsWith(__filename)) text = error.stack;
    }
  }
  if (error.cause !== undefined) text += `\nCaused by: ${error.cause}`;
  // The runtime's own files also appear in the "Require stack" of a missing module.
  text = withoutOurFrames(text).split("\n").filter((line) => !line.includes(__dirname)).join("\n");
  const missing = "code" in error && String(error.code).endsWith("MODULE_NOT_FOUND");
  const advice = "List a package in package.json. " +
    "Shared code, and a package.json in another folder, go under include.";
  return missing ? `${text}\n${advice}` : text;
}

module.exports = { describe, load, withoutOurFrames };
