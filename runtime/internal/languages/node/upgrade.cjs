// Tells a handler that serves WebSockets from one that serves HTTP.
//
// fn(ws, clients) and fn(context, callback) look alike, so the handler gets arguments that
// work as either. The handshake waits until it uses one of them as a WebSocket's.
"use strict";

const { WebSocket, clients } = require("./websocket.cjs");

const socketName = /^_?(ws|(web_?)?sock(et)?|conn(ection)?)$/i;
const contextName = /^_?(context|ctx|req(uest)?)?$/i;

/**
 * @param {import("./context.cjs").Request} request
 * @param {import("./context.cjs").Response} response
 * @param {Function} fn
 * @param {(fn: Function) => import("./handlers.cjs").PlainHandler} form serves HTTP as fn would
 */
async function serveUpgrade(request, response, fn, form) {
  if (!request.headers["sec-websocket-key"] || request.headers["sec-websocket-version"] !== "13") {
    response.status(400).set("Sec-WebSocket-Version", "13").text("not a WebSocket handshake of version 13");
    return;
  }
  const ws = new WebSocket(request, response);
  const [first = "", second = ""] = parameterNames(fn);
  if (socketName.test(first) || second === "clients") ws.accept();

  /**
   * @param {unknown} _context
   * @param {Function} [callback]
   */
  const call = async (_context, callback) => {
    const result = await fn(ws, callback && !ws.accepted ? callbackOrClients(callback, ws) : clients);
    // fn(context) has to answer, so one that does not has kept its socket for later.
    const answers = result?.constructor === Object || result?.status !== undefined || result === response;
    if (!callback && !answers && !contextName.test(first) && response.listenerCount("unpipe") === 0) {
      ws.accept();
    }
    return result;
  };
  try {
    await form(call)(request, response);
  } catch (error) {
    if (!ws.accepted) throw error;
    ws.fail(error);
  }
}

/**
 * Returns the names of the first two parameters, as far as they are plain names.
 * @param {Function} fn
 */
function parameterNames(fn) {
  const source = Function.prototype.toString.call(fn);
  const found = /^(?:async\s+)?([\w$]+)\s*=>/.exec(source) ?? /\(\s*([\w$]*)\s*(?:,\s*([\w$]+))?/.exec(source);
  return found?.slice(1) ?? [];
}

/**
 * @param {Function} callback
 * @param {WebSocket} ws
 */
function callbackOrClients(callback, ws) {
  return new Proxy(callback, {
    get(target, name) {
      if (name in target || !(name in clients)) return Reflect.get(target, name);
      ws.accept();
      const member = Reflect.get(clients, name);
      return typeof member === "function" ? member.bind(clients) : member;
    },
  });
}

module.exports = { serveUpgrade };
