// The pages that benchmarks load.

export const REQUESTS = 200;

/** A page of scripts, 10 kB each, that counts them. Nothing of it may be cached. */
export function addBusyPage(site) {
  const script = `window.count = (window.count ?? 0) + 1; // ${"x".repeat(10_000)}`;
  site.routes["/part"] = (_, __, response) =>
    response
      .writeHead(200, { "content-type": "text/javascript", "cache-control": "no-store" })
      .end(script);
  const tag = (_, n) => `<script async src="/part?${n}"></script>`;
  return site.page(Array.from({ length: REQUESTS - 1 }, tag).join(""));
}
