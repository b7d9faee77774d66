// The tables of a session's hosts and of its files.

import { make } from "../dom.js";
import { destinationOf } from "../timeline.js";
import { bytes, counted } from "./format.js";
import { button, emptyNote, pill, table } from "./widgets.js";

/**
 * @typedef {object} HostRow
 * @property {string} destination
 * @property {string} tone
 * @property {string} outcome
 * @property {string} [why]
 * @property {number} [count]
 */

/**
 * Denials come first, and then failures, because those are what an operator looks for.
 *
 * @param {{ reached: ReachedHost[], events: SessionEvent[] }} network
 */
export function hostTable({ reached, events }) {
  /** @type {HostRow[]} */
  const rows = [
    ...countEvents(events, "network_denied").map((row) => ({
      ...row,
      tone: "bad",
      outcome: "Denied",
    })),
    ...countEvents(events, "network_failed").map((row) => ({
      ...row,
      tone: "warn",
      outcome: "Unreachable",
    })),
    ...reached.map((host) => ({
      destination: destinationOf(host),
      tone: "good",
      outcome: "Reached",
    })),
  ];
  if (rows.length === 0) return emptyNote("No connection is recorded.");
  /** @type {Record<string, (row: HostRow) => import("./widgets.js").Child>} */
  const columns = {
    Host: ({ destination }) => make("code", {}, destination),
    Outcome: ({ tone, outcome }) => pill(tone, outcome),
    Reason: ({ why, count }) => count !== undefined && `${why}, ${counted(count, "time")}`,
  };
  const cuts = events
    .filter(({ type }) => type === "events_truncated")
    .map(({ detail }) =>
      make("p", { className: "notice warn" }, `Some may be missing: ${detail}.`),
    );
  return [table("Hosts", columns, rows), ...cuts];
}

/**
 * @param {SessionEvent[]} events
 * @param {string} type
 */
function countEvents(events, type) {
  /** @type {Map<string, { destination: string, why?: string, count: number }>} */
  const rows = new Map();
  for (const event of events.filter((one) => one.type === type)) {
    const destination = destinationOf(event);
    const why = event.rule ?? event.detail;
    const key = `${destination} ${why}`;
    rows.set(key, { destination, why, count: (rows.get(key)?.count ?? 0) + 1 });
  }
  return [...rows.values()];
}

/**
 * @param {import("./api.js").Api} api
 * @param {string} id
 * @param {{ files: FileEntry[], hasEnded: boolean }} listing
 */
export function fileTable(api, id, { files, hasEnded }) {
  if (files.length === 0) {
    const retention = " An ended session's files are kept only for files.retention_s.";
    return emptyNote(`It has no files.${hasEnded ? retention : ""}`);
  }
  /** @param {FileEntry} file */
  const download = ({ path }) => {
    const names = path.split("/");
    const route = `sessions/${id}/files/${names.map(encodeURIComponent).join("/")}`;
    return api.download(route, names[names.length - 1]);
  };
  /** @type {Record<string, (file: FileEntry) => import("./widgets.js").Child>} */
  const columns = {
    File: ({ path }) => make("bdi", {}, path),
    Size: ({ size }) => bytes(size),
    Actions: (file) =>
      button("Download", () => download(file), {
        icon: "download",
        ariaLabel: `Download ${file.path}`,
      }),
  };
  return table("Files", columns, files);
}
