// Lists the session's events beside the picture.

import { byId, make } from "../dom.js";
import { entry } from "../timeline.js";

const MAX_ENTRIES = 300;

/** @param {import("./connection.js").Connection} connection */
export function showActivity(connection) {
  const rows = byId("entries");

  /** @param {SessionEvent} event */
  function add(event) {
    const row = entry(event, new Date(event.time).toLocaleTimeString([], { hourCycle: "h23" }));
    if (!row) return;
    // A page that keeps asking for what is denied takes one row.
    const subject = event.host && `${event.type} ${event.host}:${event.port}`;
    const top = rows.firstElementChild;
    if (subject && top?.getAttribute("data-subject") === subject) top.remove();
    rows.prepend(make("li", {}, row));
    if (subject) rows.firstElementChild?.setAttribute("data-subject", subject);
  }

  connection.on("hello", () => rows.replaceChildren());
  connection.on("events", ({ items }) => {
    items.forEach(add);
    while (rows.children.length > MAX_ENTRIES) rows.lastElementChild?.remove();
  });
}
