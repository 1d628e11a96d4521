// The server's side of RFC 6455, with the commonly used parts of the ws package's socket.
"use strict";

const { isUtf8 } = require("node:buffer");
const { createHash } = require("node:crypto");
const { EventEmitter } = require("node:events");

const Opcode = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 };
const [OPEN, CLOSING, CLOSED] = [1, 2, 3];
const maxMessage = 100 << 20;
const closeWaitMs = 5000;

/** @type {Set<WebSocket>} */
const clients = new Set();

/**
 * Until its first use completes the handshake, it also is the context of an HTTP handler.
 */
class WebSocket extends EventEmitter {
  OPEN = OPEN;
  CLOSING = CLOSING;
  CLOSED = CLOSED;
  accepted = false;
  #state = OPEN;
  #socket;
  /** @type {Buffer[]} Bytes that make no whole frame yet. */
  #pending = [];
  /** How many more bytes must come before it is worth another look. */
  #missing = 0;
  /**
   * A message whose last fragment is still to come.
   * @type {{opcode: number, parts: Buffer[], size: number} | undefined}
   */
  #message;
  /** @type {[number, Buffer]} */
  #closure = [1006, Buffer.alloc(0)];

  /**
   * @param {import("./context.cjs").Request} request
   * @param {import("./context.cjs").Response} response
   */
  constructor(request, response) {
    super({ captureRejections: true });
    this.request = request;
    /** @type {import("./context.cjs").Response | undefined} It is gone after the handshake. */
    this.response = response;
    this.protocol = request.headers["sec-websocket-protocol"]?.split(",")[0].trim() ?? "";
    this.#socket = request.socket;
    this.once("newListener", () => this.accept());
  }

  /** Completes the handshake, unless the request has been answered. */
  accept() {
    const { response } = this;
    if (!response) return;
    if (response.headersSent || this.#socket.destroyed) {
      this.#state = CLOSED;
      return;
    }
    const key = this.request.headers["sec-websocket-key"];
    const proof = createHash("sha1").update(`${key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest("base64");
    response.set({ Upgrade: "websocket", Connection: "Upgrade", "Sec-WebSocket-Accept": proof });
    response.set("Sec-WebSocket-Protocol", this.protocol || undefined);
    response.status(101).flushHeaders();
    this.accepted = true;
    this.response = undefined;
    clients.add(this);
    this.#socket.on("data", (/** @type {Buffer} */ chunk) => this.#receive(chunk));
    this.#socket.on("close", () => {
      clients.delete(this);
      this.#state = CLOSED;
      this.#notify("close", ...this.#closure);
    });
  }

  get readyState() {
    this.accept();
    return this.#state;
  }

  get bufferedAmount() {
    return this.#socket.writableLength;
  }

  /**
   * @param {any} data text or bytes
   * @param {{binary?: boolean} | ((error?: Error | null) => void)} [options]
   * @param {(error?: Error | null) => void} [sent]
   */
  send(data, options = {}, sent) {
    if (typeof options === "function") [options, sent] = [{}, options];
    if (typeof data === "number") data = String(data);
    const binary = options.binary ?? typeof data !== "string";
    const bytes = ArrayBuffer.isView(data)
      ? Buffer.from(data.buffer, data.byteOffset, data.byteLength)
      : Buffer.from(data);
    this.#write(binary ? Opcode.binary : Opcode.text, bytes, sent);
  }

  /** @param {string | Buffer} [data] */
  ping(data) {
    const payload = Buffer.from(typeof data === "string" || Buffer.isBuffer(data) ? data : "");
    this.#write(Opcode.ping, payload.subarray(0, 125));
  }

  close(code = 1000, reason = "") {
    if (this.readyState !== OPEN) return;
    const status = Buffer.of(code >> 8, code & 0xff);
    this.#write(Opcode.close, Buffer.concat([status, Buffer.from(reason).subarray(0, 123)]));
    this.#state = CLOSING;
    setTimeout(() => this.terminate(), closeWaitMs).unref();
  }

  terminate() {
    this.accept();
    this.#socket.destroy();
  }

  /**
   * Ends this socket alone when its handler or a listener throws.
   * @param {unknown} error
   */
  fail(error) {
    console.error(error);
    this.close(1011);
  }

  /** @param {Error} error */
  [EventEmitter.captureRejectionSymbol](error) {
    this.fail(error);
  }

  /**
   * @param {string} event
   * @param {unknown[]} values
   */
  #notify(event, ...values) {
    try {
      this.emit(event, ...values);
    } catch (error) {
      this.fail(error);
    }
  }

  /**
   * @param {number} opcode
   * @param {Buffer} payload
   * @param {(error?: Error | null) => void} [sent]
   */
  #write(opcode, payload, sent) {
    if (this.readyState !== OPEN) return sent?.(new Error("the WebSocket is not open"));
    const size = payload.length;
    const head = Buffer.alloc(size < 126 ? 2 : size < 65536 ? 4 : 10);
    head[0] = 0x80 | opcode;
    head[1] = size < 126 ? size : size < 65536 ? 126 : 127;
    if (head.length === 4) head.writeUInt16BE(size, 2);
    if (head.length === 10) head.writeBigUInt64BE(BigInt(size), 2);
    this.#socket.write(Buffer.concat([head, payload]), sent);
  }

  /** @param {Buffer} chunk */
  #receive(chunk) {
    this.#pending.push(chunk);
    this.#missing -= chunk.length;
    if (this.#missing > 0) return;
    let bytes = Buffer.concat(this.#pending);
    while (bytes.length >= 2 && this.#socket.writable) {
      if ((bytes[0] & 0x70) !== 0 || (bytes[1] & 0x80) === 0) return this.#hangUp(1002);
      const short = bytes[1] & 0x7f;
      const start = short === 127 ? 14 : short === 126 ? 8 : 6;
      if (bytes.length < start) break;
      const size = short === 127 ? Number(bytes.readBigUInt64BE(2)) : short === 126 ? bytes.readUInt16BE(2) : short;
      if (size + (this.#message?.size ?? 0) > maxMessage) return this.#hangUp(1009);
      this.#missing = start + size - bytes.length;
      if (this.#missing > 0) break;
      const payload = bytes.subarray(start, start + size);
      for (let i = 0; i < size; i++) payload[i] ^= bytes[start - 4 + (i & 3)];
      this.#frame(bytes[0] & 0x0f, bytes[0] >= 0x80, payload);
      bytes = bytes.subarray(start + size);
    }
    this.#pending = this.#socket.writable ? [bytes] : [];
  }

  /**
   * @param {number} opcode
   * @param {boolean} last
   * @param {Buffer} payload
   */
  #frame(opcode, last, payload) {
    if (opcode >= Opcode.close && (!last || payload.length > 125)) return this.#hangUp(1002);
    switch (opcode) {
      case Opcode.close:
        this.#closure = [payload.length < 2 ? 1005 : payload.readUInt16BE(), payload.subarray(2)];
        return this.#hangUp(payload.length < 2 ? 1000 : this.#closure[0]);
      case Opcode.ping:
        this.#write(Opcode.pong, payload);
        return this.#notify("ping", payload);
      case Opcode.pong:
        return this.#notify("pong", payload);
    }
    if (opcode > Opcode.binary || (opcode === Opcode.continuation) !== Boolean(this.#message)) {
      return this.#hangUp(1002);
    }
    const message = (this.#message ??= { opcode, parts: [], size: 0 });
    message.parts.push(payload);
    message.size += payload.length;
    if (!last) return;
    this.#message = undefined;
    const data = Buffer.concat(message.parts);
    if (message.opcode === Opcode.text && !isUtf8(data)) return this.#hangUp(1007);
    this.#notify("message", data, message.opcode === Opcode.binary);
  }

  /** @param {number} code */
  #hangUp(code) {
    this.close(code);
    this.#socket.end();
  }
}

module.exports = { WebSocket, clients };
