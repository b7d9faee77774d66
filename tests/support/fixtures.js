// What the writer of the stored-data fixtures and their test must agree on.

import { fileURLToPath } from "node:url";

export const FIXTURES = fileURLToPath(new URL("../fixtures", import.meta.url));

export const DAY = 86_400;

/** The longest time that a retention can be set to. */
const RETENTION = 3660 * DAY;

/** Settings under which nothing stored is deleted, and no record has this host's name. */
export const config = {
  sessions: { pool: 0, retention_s: RETENTION },
  exec: { pool: 0 },
  audit: { retention_s: RETENTION },
  files: { retention_s: RETENTION },
  recordings: { retention_s: RETENTION },
  saved: { checkpoint_retention_s: RETENTION },
  fleet: { node: "fixture", listen: "127.0.0.1:0" },
};

export const SECRET = "the-value-of-the-secret";

/** The answer to a GET request: JSON without the fields that are not stored, or else bytes in base64. */
export async function fetchStored(server, path) {
  const headers = { authorization: `Bearer ${server.key}` };
  const response = await fetch(server.url + path, { headers });
  const bytes = Buffer.from(await response.arrayBuffer());
  if (!response.ok) throw new Error(`${path}: ${response.status} ${bytes}`);
  if (!/\/json($|;)/.test(response.headers.get("content-type"))) return bytes.toString("base64");
  const isStored = (name) => !name.endsWith("_url") && name !== "presence";
  return JSON.parse(bytes, (name, value) => (isStored(name) ? value : undefined));
}
