// Starts gitfn's runtime for Node, which is in server.cjs.
//
// Node's own require() looks at each folder on the way to a file, and for a package.json in each.
// For the runtime's many small files, that adds milliseconds to an instance's start. They name each
// other by exact relative paths, so this file runs them itself. Any other name goes to Node.
"use strict";

const { readFileSync } = require("node:fs");
const { dirname } = require("node:path");
const { compileFunction } = require("node:vm");

/** @type {Map<string, {exports: unknown}>} */
const modules = new Map();

/** @param {string} filename */
function run(filename) {
  let own = modules.get(filename);
  if (!own) {
    own = { exports: {} };
    modules.set(filename, own);
    const folder = dirname(filename);
    const names = ["require", "module", "__dirname", "__filename"];
    const body = compileFunction(readFileSync(filename, "utf8"), names, { filename });
    body(requireFrom(folder), own, folder, filename);
  }
  return own.exports;
}

/**
 * path.join() would loop over so many characters that V8 compiles it to machine code, in each start.
 * @param {string} folder
 * @param {string} name starts with ./ or with one ../
 */
const resolve = (folder, name) =>
  name.startsWith("../") ? dirname(folder) + name.slice(2) : folder + name.slice(1);

/** @param {string} folder */
function requireFrom(folder) {
  /** @type {Map<string, unknown>} Some calls come with each request. */
  const known = new Map();
  /** @param {string} name */
  const requireOwn = (name) => {
    if (!name.startsWith(".")) return require(name);
    if (!known.has(name)) known.set(name, run(resolve(folder, name)));
    return known.get(name);
  };
  return Object.assign(requireOwn, { cache: require.cache });
}

run(resolve(__dirname, "./server.cjs"));
