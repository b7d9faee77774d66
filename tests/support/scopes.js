// Sites that remember every request that they get, and the rules of scopes.

import assert from "node:assert/strict";

import { Site } from "./site.js";
import { eventually } from "./wait.js";

/** A site that answers each of `paths` with a page, and lists those requests in `got`. */
export async function recordingSite(paths, tls) {
  const site = await Site.start(tls);
  site.got = [];
  for (const path of paths) {
    site.routes[path] = ({ method, url, headers }, body, response) => {
      site.got.push({ method, url, headers, body });
      response.writeHead(200, { "content-type": "text/html" });
      response.end(`<link rel="icon" href="data:,"><p>Done: ${method} ${path}</p>`);
    };
  }
  /** Returns the requests since the last call, each as its method and its URL. */
  site.take = () => site.got.splice(0).map(({ method, url }) => `${method} ${url}`);
  return site;
}

export const reads = ({ host }) => ({ host, methods: ["read"], then: "allow" });

export const posts = ({ host }, path, then = "allow") => ({ host, methods: ["POST"], path, then });

/** A script that sends a request, and gives its status or the name of its error. */
export function fetching(url, options = {}) {
  const call = `fetch(${JSON.stringify(url)}, ${JSON.stringify(options)})`;
  return `${call}.then((response) => response.text().then(() => response.status), (error) => error.name)`;
}

/** Waits until a session has `count` requests that need approval, and returns them. */
export function waitingApprovals(server, session, count = 1) {
  return eventually(async () => {
    const { items } = await server.get("/v1/approvals");
    const own = items.filter((approval) => approval.session_id === session.id);
    return own.length === count && own;
  });
}

export async function answer(server, { id }, approve) {
  const { status, body } = await server.request("POST", `/v1/approvals/${id}`, {
    body: { approve },
  });
  assert.equal(status, 204, JSON.stringify(body));
}

export async function checkpoint({ server, route }) {
  const { status, body } = await server.request("POST", `${route}/checkpoints`);
  assert.equal(status, 201, JSON.stringify(body));
  return body.id;
}

export async function rollBack({ server, route }, checkpoint_id) {
  const { status, body } = await server.request("POST", `${route}/rollback`, {
    body: { checkpoint_id },
  });
  assert.equal(status, 204, JSON.stringify(body));
}
