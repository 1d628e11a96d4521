const carriers = new Map([["DE", "DHL"], ["US", "USPS"]]);

/** @param {{request: {body: {order: number, country: string}}}} context */
module.exports = async ({ request }) => {
  const { order, country } = request.body;
  const carrier = carriers.get(country);
  if (!carrier) return { status: 500, body: `no carrier delivers to ${country}` };

  // A call can come twice after a crash. Give a real carrier the X-Request-Id, which stays the same, as its idempotency key.
  console.log(`order ${order} goes by ${carrier}`);
  return { status: 204 };
};
