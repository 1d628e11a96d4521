// The work that handlers hand to waitUntil.
"use strict";

/** @type {Set<Promise<void>>} One promise for each request that has such work now. */
const pending = new Set();

/**
 * Returns the waitUntil of one request.
 * @param {() => void} hold is called when the request gets work
 * @param {() => void} release is called once all of that has settled
 * @returns {(work: unknown) => void}
 */
function newWaitUntil(hold, release) {
  /** @type {Promise<unknown>[]} */
  const tasks = [];
  const settle = async () => {
    // A task can hand over another, which the loop then reaches too.
    for (const task of tasks) await task;
    tasks.length = 0;
    release();
  };
  return (work) => {
    if (tasks.push(Promise.resolve(work).catch(console.error)) > 1) return;
    hold();
    const settled = settle().then(() => void pending.delete(settled));
    pending.add(settled);
  };
}

/** Resolves once the requests that have such work now have none. Later ones are not waited for. */
const backgroundSettled = () => Promise.all(pending);

module.exports = { backgroundSettled, newWaitUntil };
