// gitfn's runtime for Node: the server, its control calls and its life cycle.
// The protocol is described in the Go package around this folder.
"use strict";

const http = require("node:http");
const { backgroundSettled } = require("./background.cjs");
const { Request, Response } = require("./context.cjs");
const { Gate } = require("./gate.cjs");
const { adapt } = require("./handlers.cjs");
const { describe, load } = require("./load.cjs");

const gate = new Gate();
/** @type {import("./handlers.cjs").Handler | undefined} */
let handler;
let spent = false;

/**
 * @param {Request} request
 * @param {Response} response
 */
function serve(request, response) {
  if (request.headers["x-gitfn-version"] === undefined) {
    control(request, response).catch((error) => response.status(400).text(String(error)));
    return;
  }
  const call = handler;
  if (!call) {
    response.status(503).text("no function is loaded");
    return;
  }
  gate.enter(Number(request.headers["x-gitfn-limit"]) || Infinity, () => {
    if (request.socket.destroyed) {
      queueMicrotask(() => gate.leave());
      return;
    }
    // A handler can outlast its caller, a stream its handler, and work in waitUntil both.
    let holders = 2;
    const release = () => void (--holders === 0 && gate.leave());
    const hold = () => void (holders++ === 0 && gate.reenter());
    response.on("close", release).on("error", console.error);
    call(request, response, hold, release).then(release, (error) => {
      response.fail(error);
      release();
    });
  });
}

/**
 * @param {Request} request
 * @param {Response} response
 */
async function control(request, response) {
  switch (`${request.method} ${request.path}`) {
    case "POST /drain":
      return gate.whenEmpty(() => response.end());
    case "POST /background":
      await backgroundSettled();
      return response.end();
    case "POST /v2/specialize":
      await request.readBody();
      return specialize(JSON.parse(request.rawBody.toString()), response);
    default:
      return response.sendStatus(404);
  }
}

/**
 * @param {import("./load.cjs").FunctionLoadRequest} message
 * @param {Response} response
 */
async function specialize(message, response) {
  if (spent) return response.status(409).text("this instance has had its load");
  spent = !message.rehearsal;
  handler = undefined;
  try {
    const exported = await load(message);
    handler = adapt(exported);
    return response.json(typeof exported === "function" ? {} : { sample: "fetch.mjs" });
  } catch (error) {
    return response.status(500).text(describe(error));
  }
}

const server = http.createServer(
  {
    IncomingMessage: Request,
    ServerResponse: /** @type {any} */ (Response),
    // The router limits headers, and decides how long a call can take.
    maxHeaderSize: 16 << 20,
    requestTimeout: 0,
    headersTimeout: 0,
    keepAliveTimeout: 0,
    requireHostHeader: false,
  },
  /** @type {any} */ (serve),
);
server.maxHeadersCount = 0;

server.on("upgrade", (request, connection, head) => {
  const socket = /** @type {import("node:net").Socket} */ (connection);
  const response = new Response(request);
  socket.on("error", () => {}); // "close" follows.
  socket.on("end", () => socket.destroySoon());
  socket.unshift(head);
  response.assignSocket(socket);
  response.shouldKeepAlive = false;
  response.on("finish", () => socket.destroySoon());
  request.isUpgrade = true;
  serve(request, response);
});

// One request's forgotten promise must not end all the others.
process.on("unhandledRejection", (error) => console.error("Unhandled rejection:", error));

process.once("SIGTERM", () => {
  if (process.listenerCount("SIGTERM") === 0) {
    process.kill(process.pid, "SIGTERM");
    process.exit(); // The first process of a container is deaf to its own signals.
  }
  // The function's listeners run next, and Node exits once their work is done.
  server.close();
  server.closeAllConnections();
});

server.listen({ fd: 3 }, 4096);
