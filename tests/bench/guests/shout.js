// An HTTP handler for jco componentize. It answers with the request, its body in capitals.

/** @param {Request} request */
async function shout(request) {
  const body = await request.text();
  const path = new URL(request.url).pathname;
  return new Response([request.method, path, body.toUpperCase()].join(" ") + "\n");
}

/** @typedef {Event & {request: Request, respondWith(answer: Promise<Response>): void}} Fetch */

addEventListener("fetch", (event) => {
  const fetching = /** @type {Fetch} */ (event);
  fetching.respondWith(shout(fetching.request));
});
