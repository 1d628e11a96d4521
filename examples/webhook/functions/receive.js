const { createHash, createHmac, timingSafeEqual } = require("node:crypto");

// Failing to load keeps a commit, or a rotated Secret, from going live without a key.
const key = process.env.SIGNING_KEY ?? "";
if (!key) throw new Error("SIGNING_KEY is not set; run gitfn secret set webhook SIGNING_KEY");

/** @typedef {{rawBody: Buffer<ArrayBuffer>, get(name: string): string | undefined}} Request */

/**
 * The signature is of the bytes as they were sent. Parsed and written again, they could differ.
 * @param {Request} request
 */
function isSigned(request) {
  const expected = Buffer.from("sha256=" + createHmac("sha256", key).update(request.rawBody).digest("hex"));
  const given = Buffer.from(request.get("X-Signature") ?? "");
  return given.length === expected.length && timingSafeEqual(given, expected);
}

/** @param {{request: Request}} context */
module.exports = async ({ request }) => {
  if (!isSigned(request)) return { status: 401, body: "wrong signature" };

  const stored = await fetch(`${process.env.GITFN_URL}/ship`, {
    method: "POST",
    body: request.rawBody,
    // With this key, an event that is sent again is not shipped again.
    headers: { "Content-Type": "application/json", "Idempotency-Key": createHash("sha256").update(request.rawBody).digest("hex") },
  });
  if (stored.status === 202) return { status: 202, body: await stored.json() };

  // The sender gets a 202 only for what is on disk. After any other answer, it tries again later.
  console.error("the event was not stored:", await stored.text());
  return { status: stored.status, body: "the event was not stored" };
};
