// The forms that a function's handler can take.
"use strict";

const { Readable } = require("node:stream");
const { newWaitUntil } = require("./background.cjs");

/**
 * Serves one request. It settles when the function's own work is done, and
 * rejects with what the function threw.
 * @callback Handler
 * @param {import("./context.cjs").Request} request
 * @param {import("./context.cjs").Response} response
 * @param {() => void} hold keeps the request open until release is called
 * @param {() => void} release
 * @returns {Promise<void>}
 */

/**
 * @typedef {(request: import("./context.cjs").Request, response: import("./context.cjs").Response)
 *   => Promise<void>} PlainHandler
 */

/**
 * @param {import("./load.cjs").Exported} exported
 * @returns {Handler}
 */
function adapt(exported) {
  if (typeof exported !== "function") return fetchForm(exported);
  const form = exported.length < 2 ? returnForm : callbackForm;
  const plain = form(exported);
  return (request, response) => {
    if (request.isUpgrade && request.headers.upgrade?.toLowerCase() === "websocket") {
      return require("./upgrade.cjs").serveUpgrade(request, response, exported, form);
    }
    return request.hasBody ? request.readBody().then(() => plain(request, response)) : plain(request, response);
  };
}

/**
 * fn(context) returns {status, body, headers}, or answers through context.response.
 * @param {Function} fn
 * @returns {PlainHandler}
 */
function returnForm(fn) {
  return async (request, response) => {
    const result = await fn({ request, response });
    if (response.headersSent || result === response) return;
    if (result?.[Symbol.toStringTag] === "Response") return sendStandard(result, response);
    if (result?.status !== undefined || result?.body !== undefined) {
      return answer(response, result.status, result.body, result.headers);
    }
    // As in Fission, the function answers by itself if it pipes into the response, or returns an
    // object with neither a status nor a body.
    if (response.listenerCount("unpipe") > 0) return;
    const isAnswerKey = (/** @type {string} */ key) => ["status", "body", "headers"].includes(key);
    if (result?.constructor === Object && Object.keys(result).every(isAnswerKey)) return;
    throw new TypeError("the handler gave no answer; return { status, body, headers }");
  };
}

/**
 * fn(context, callback) calls callback(status, body, headers).
 * @param {Function} fn
 * @returns {PlainHandler}
 */
function callbackForm(fn) {
  return async (request, response) => {
    /** @type {(status?: number, body?: unknown, headers?: Record<string, string>) => void} */
    const callback = (status, body, headers) => {
      // The caller can be a timer, where a throw would end the instance.
      try {
        if (status) answer(response, status, body, headers);
      } catch (error) {
        response.fail(error);
      }
    };
    await fn({ request, response }, callback);
  };
}

/**
 * @param {import("./context.cjs").Response} response
 * @param {unknown} status
 * @param {unknown} body
 * @param {Record<string, string>} [headers]
 */
function answer(response, status = response.statusCode, body, headers) {
  if (status instanceof Error) throw status;
  const code = Number(status);
  if (!(code >= 200 && code <= 599)) {
    throw new RangeError(`the handler gave the status ${status}; use a number from 200 to 599`);
  }
  if (headers) response.set(headers);
  response.status(code).send(body);
}

/**
 * export default { fetch(request) } returns a web-standard Response.
 * @param {{fetch: Function}} exported
 * @returns {Handler}
 */
function fetchForm(exported) {
  // Node loads this class on first use. Use it now, so that no request waits for that.
  const { Request: StandardRequest } = globalThis;
  return async (request, response, hold, release) => {
    const { method, rawHeaders } = request;
    const gone = new AbortController();
    response.on("close", () => {
      if (!response.writableFinished) gone.abort();
      request.resume(); // Unread bytes would block the connection's next request.
    });
    const hasBody = request.hasBody && method !== "GET" && method !== "HEAD";
    const url = `${request.protocol}://${request.headers.host || "localhost"}${request.url}`;
    const standard = new StandardRequest(url, {
      method,
      body: hasBody ? bodyStream(request) : undefined,
      duplex: "half",
      signal: gone.signal,
    });
    for (let i = 0; i < rawHeaders.length; i += 2) standard.headers.append(rawHeaders[i], rawHeaders[i + 1]);

    const result = await exported.fetch(standard, process.env, { waitUntil: newWaitUntil(hold, release) });
    if (result?.[Symbol.toStringTag] !== "Response") {
      throw new TypeError("fetch() gave no answer; return a Response");
    }
    sendStandard(result, response);
  };
}

/**
 * Unlike Readable.toWeb, this reads nothing until asked to, and cancelling it
 * leaves the connection open for the answer.
 * @param {import("./context.cjs").Request} request
 */
function bodyStream(request) {
  const chunks = request.iterator({ destroyOnReturn: false });
  return new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await chunks.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: async () => void (await chunks.return?.()),
    },
    { highWaterMark: 0 },
  );
}

/**
 * @param {Response} result
 * @param {import("./context.cjs").Response} response
 */
function sendStandard(result, response) {
  response.status(result.status).set(result.headers);
  if (result.url) {
    // It came from fetch(), which has decoded the body but kept these headers.
    for (const name of ["content-encoding", "content-length", "connection", "keep-alive"]) {
      if (response.hasHeader(name)) response.removeHeader(name);
    }
  }
  if (!result.body) return void response.end();
  // A stream's first bytes can be long in coming, and the timeout is on the headers.
  const flush = setImmediate(() => response.headersSent || response.flushHeaders());
  response.on("close", () => clearImmediate(flush));
  response.stream(Readable.fromWeb(/** @type {import("node:stream/web").ReadableStream} */ (result.body)));
}

module.exports = { adapt };
