// context.request and context.response: Node's own objects, with the commonly
// used parts of Express's.
"use strict";

const http = require("node:http");
const querystring = require("node:querystring");
const { Readable, pipeline } = require("node:stream");
const { format } = require("node:util");
const { withoutOurFrames } = require("./load.cjs");

const parameterPrefix = "x-fission-params-";
const noBytes = Buffer.alloc(0);
const maxInflated = 100 << 20;
/** @type {Record<string, string>} */
const shortTypes = {
  html: "text/html", text: "text/plain", txt: "text/plain", css: "text/css", csv: "text/csv",
  js: "text/javascript", json: "application/json", xml: "application/xml", pdf: "application/pdf",
  png: "image/png", jpg: "image/jpeg", jpeg: "image/jpeg", gif: "image/gif", svg: "image/svg+xml",
  urlencoded: "application/x-www-form-urlencoded", multipart: "multipart/*",
};

/** A body that is not what its headers say. It is answered with 400. */
class BadBody extends Error {}

class Request extends http.IncomingMessage {
  /** @type {Buffer} The body's bytes, as sent. */
  rawBody = noBytes;
  isUpgrade = false;
  /** @type {{body?: unknown, query?: unknown, params?: unknown}} What has been parsed, or assigned. */
  #known = {};

  get hasBody() {
    return Number(this.headers["content-length"]) > 0 || this.headers["transfer-encoding"] !== undefined;
  }

  /**
   * Fills rawBody. The bytes are put back, so that the request can still be
   * piped, for example into a multipart parser.
   * @returns {Promise<void>}
   */
  readBody() {
    return new Promise((resolve, reject) => {
      /** @type {Buffer[]} */
      const chunks = [];
      const cut = () => reject(new BadBody("the request's body was cut short"));
      const collect = () => {
        while (this.readableLength > 0) chunks.push(this.read());
        if (!this.complete) return void this.read(0);
        this.off("readable", collect).off("close", cut);
        this.rawBody = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
        if (this.rawBody.length > 0) this.unshift(this.rawBody);
        resolve();
      };
      if (this.complete) collect();
      else this.on("readable", collect).on("close", cut);
    });
  }

  get body() {
    return "body" in this.#known ? this.#known.body : (this.#known.body = this.#parseBody());
  }
  set body(value) {
    this.#known.body = value;
  }

  #parseBody() {
    if (this.rawBody.length === 0) return undefined;
    const type = this.#mediaType();
    try {
      let bytes = this.rawBody;
      const encoding = this.headers["content-encoding"];
      if (encoding === "gzip" || encoding === "deflate" || encoding === "br") {
        const zlib = require("node:zlib");
        const inflate = encoding === "br" ? zlib.brotliDecompressSync : zlib.unzipSync;
        bytes = inflate(bytes, { maxOutputLength: maxInflated });
      }
      if (type === "application/json" || type.endsWith("+json")) {
        return JSON.parse(bytes.toString().replace(/^\uFEFF/, ""));
      }
      if (type === shortTypes.urlencoded) {
        return { ...querystring.parse(bytes.toString(), "&", "=", { maxKeys: 0 }) };
      }
      if (!type.startsWith("text/")) return bytes;
      return new TextDecoder(/charset="?([\w-]+)/i.exec(this.headers["content-type"] ?? "")?.[1]).decode(bytes);
    } catch (error) {
      throw new BadBody(`the request's body is not valid ${type}: ${/** @type {Error} */ (error).message}`);
    }
  }

  #mediaType() {
    return (this.headers["content-type"] ?? "").split(";")[0].trim().toLowerCase();
  }

  get query() {
    return (this.#known.query ??=
      querystring.parse(this.originalUrl.slice(this.path.length + 1), "&", "=", { maxKeys: 0 }));
  }
  set query(value) {
    this.#known.query = value;
  }

  /** The route's parameters. They come as headers, so any case of a name finds them. */
  get params() {
    if (this.#known.params) return this.#known.params;
    /** @type {Record<string | symbol, string>} */
    const params = {};
    for (const [header, value] of Object.entries(this.headers)) {
      if (header.startsWith(parameterPrefix)) {
        const name = header.slice(parameterPrefix.length);
        params[name] = Buffer.from(String(value), "latin1").toString();
      }
    }
    return (this.#known.params = new Proxy(params, {
      get: (_, name) => params[name] ?? (typeof name === "string" ? params[name.toLowerCase()] : undefined),
    }));
  }
  set params(value) {
    this.#known.params = value;
  }

  get originalUrl() {
    return this.url ?? "/";
  }
  get path() {
    return this.originalUrl.split("?", 1)[0];
  }
  get protocol() {
    return this.get("x-forwarded-proto") === "https" ? "https" : "http";
  }
  get hostname() {
    return this.headers.host?.replace(/:\d+$/, "");
  }
  /** The address that the router saw, which a caller cannot forge. */
  get ip() {
    return this.get("x-forwarded-for")?.toString().split(",").pop()?.trim();
  }

  /** @param {string} name */
  get(name) {
    return this.headers[name.toLowerCase()];
  }
  /** @param {string} name */
  header(name) {
    return this.get(name);
  }

  /** @param {(string | string[])[]} types such as "json" or "text/*" */
  is(...types) {
    const actual = this.#mediaType();
    const matches = (/** @type {string} */ type) =>
      actual === type || (type.endsWith("/*") && actual.startsWith(type.slice(0, -1)));
    return types.flat().find((type) => matches(shortTypes[type] ?? type)) ?? false;
  }
}

/** @typedef {string | number | string[]} HeaderValue */

/** @extends {http.ServerResponse<Request>} */
class Response extends http.ServerResponse {
  /** @param {number} code */
  status(code) {
    this.statusCode = code;
    return this;
  }

  /**
   * @param {string | Record<string, HeaderValue | undefined> | Headers} name
   *   one name, or several with their values
   * @param {HeaderValue} [value]
   */
  set(name, value) {
    if (typeof name === "string") {
      if (value !== undefined) this.setHeader(name, value);
    } else if (Symbol.iterator in name) {
      for (const [key, each] of name) this[key === "set-cookie" ? "append" : "set"](key, each);
    } else {
      for (const key in name) this.set(key, name[key]);
    }
    return this;
  }
  /** @type {Response["set"]} */
  header(name, value) {
    return this.set(name, value);
  }
  /**
   * @param {string} name
   * @param {string | string[]} value
   */
  append(name, value) {
    return this.setHeader(name, [this.getHeader(name) ?? [], value].flat().map(String));
  }
  /** @param {string} name */
  get(name) {
    return this.getHeader(name);
  }
  /** @param {string} type a media type, or a short name such as "json" */
  type(type) {
    const full = type.includes("/") ? type : shortTypes[type.replace(/^\./, "")];
    return this.setHeader("Content-Type", full ?? "application/octet-stream");
  }

  /**
   * @param {string} name
   * @param {string} value
   * @param {{maxAge?: number, expires?: Date, domain?: string, path?: string,
   *   secure?: boolean, httpOnly?: boolean, sameSite?: string | boolean}} [options]
   */
  cookie(name, value, { maxAge, expires, domain, path = "/", secure, httpOnly, sameSite } = {}) {
    const parts = [
      `${name}=${encodeURIComponent(value)}`,
      maxAge !== undefined && `Max-Age=${Math.floor(maxAge / 1000)}`,
      expires && `Expires=${expires.toUTCString()}`,
      domain && `Domain=${domain}`,
      `Path=${path}`,
      httpOnly && "HttpOnly",
      secure && "Secure",
      sameSite && `SameSite=${sameSite === true ? "Strict" : sameSite}`,
    ];
    return this.append("Set-Cookie", parts.filter(Boolean).join("; "));
  }

  /** @param {any} [body] text, bytes, a stream, or anything else as JSON */
  send(body) {
    if (body === undefined || body === null) return this.end();
    if (typeof body === "string") return this.#sendText("text/html; charset=utf-8", body);
    const isStream = typeof body.pipe === "function";
    const isBytes = ArrayBuffer.isView(body) || body instanceof ArrayBuffer;
    if (!isStream && !body[Symbol.asyncIterator] && !isBytes) return this.json(body);
    if (!this.hasHeader("content-type")) this.setHeader("Content-Type", "application/octet-stream");
    if (body instanceof ArrayBuffer) return this.end(Buffer.from(body));
    if (ArrayBuffer.isView(body)) return this.end(Buffer.from(body.buffer, body.byteOffset, body.byteLength));
    return this.stream(isStream ? body : Readable.from(body, { objectMode: false }));
  }
  /** @param {NodeJS.ReadableStream} source */
  stream(source) {
    pipeline(source, this, (error) => {
      if (error && error.code !== "ERR_STREAM_PREMATURE_CLOSE") console.error(error);
    });
    return this;
  }
  /** @param {unknown} value */
  json(value) {
    return this.#sendText("application/json; charset=utf-8", JSON.stringify(value) ?? "");
  }
  /** @param {string} text */
  text(text) {
    return this.#sendText("text/plain; charset=utf-8", text);
  }
  /** @param {number} code */
  sendStatus(code) {
    return this.status(code).text(http.STATUS_CODES[code] ?? String(code));
  }
  /** @param {[string] | [number, string]} target a URL, after an optional status */
  redirect(...target) {
    const [status, url] = target.length === 1 ? [302, target[0]] : target;
    return this.status(status).setHeader("Location", url.replace(/[^!-~]+/g, encodeURI)).end();
  }

  /**
   * @param {string} defaultType
   * @param {string} text
   */
  #sendText(defaultType, text) {
    const type = this.getHeader("content-type");
    if (type === undefined) this.setHeader("Content-Type", defaultType);
    else if (/^text\/[^;]*$/.test(String(type))) this.setHeader("Content-Type", `${type}; charset=utf-8`);
    // A length copied from another answer would cut this one short, or hang it.
    if (this.hasHeader("content-length") && this.req.method !== "HEAD") {
      this.setHeader("Content-Length", Buffer.byteLength(text));
    }
    return this.end(text);
  }

  /**
   * Answers for a handler that has thrown. The stack goes to the log alone.
   * @param {unknown} error
   */
  fail(error) {
    if (!(error instanceof BadBody)) console.error(withoutOurFrames(format(error)));
    if (this.writableEnded) return;
    // The answer has begun. Cut the connection, or the caller would take the part for the whole.
    if (this.headersSent) return void this.destroy();
    for (const name of this.getHeaderNames()) this.removeHeader(name);
    const text = error instanceof BadBody ? error.message : "Internal server error";
    this.statusMessage = "";
    this.status(error instanceof BadBody ? 400 : 500);
    this.setHeader("Content-Length", Buffer.byteLength(text)).text(text);
    // The function may still answer, from a timer, where a throw would end the instance.
    this.setHeader = this.writeHead = () => this;
  }
}

module.exports = { Request, Response };
