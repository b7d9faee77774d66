// A list of audit records, each of which opens to show all its fields.

import { make } from "../dom.js";
import { usageCharts } from "./charts.js";
import { dateTime, plain } from "./format.js";
import { addressOf } from "./router.js";
import { button, problemNote } from "./widgets.js";

/** The fields that say the most, in a record's one line. */
const GIST = [
  "rule",
  "error",
  "error_type",
  "end_reason",
  "actions",
  "action",
  "tool",
  "name",
  "host",
  "route",
  "language",
];

/**
 * @param {ViewContext} context
 * @param {AuditRecord[]} records
 */
export const recordList = (context, records) =>
  make("ol", { className: "card records" }, ...records.map((record) => row(context, record)));

/**
 * @param {ViewContext} context
 * @param {AuditRecord} record
 */
function row(context, record) {
  const isRefusal =
    Boolean(record.rule ?? record.error ?? record.error_type) || record.ok === false;
  const summary = make(
    "summary",
    {},
    make("time", {}, dateTime(record.time)),
    make("strong", { className: isRefusal ? "problem" : "" }, `${record.type ?? "No type"}`),
    make(
      "bdi",
      {},
      GIST.flatMap((name) => record[name] ?? [])
        .map(plain)
        .join(" · "),
    ),
    make("code", {}, `${record.run_id ?? record.session_id ?? ""}`),
    make("span", {}, [record.tenant, record.actor].filter(Boolean).join(" · ")),
  );
  const details = make("details", {}, summary);
  details.addEventListener("toggle", () => details.append(whole(context, record)), { once: true });
  return make("li", {}, details);
}

/**
 * @param {ViewContext} context
 * @param {AuditRecord} record
 */
function whole(context, { usage, has_payload, ...fields }) {
  const { identity, id } = context;
  // Even the administrator sees only the sessions of its own tenant.
  const maySeeSession = identity.scopes.includes("sessions") && fields.tenant === identity.tenant;
  const other = maySeeSession && fields.session_id !== id && fields.session_id;
  return make(
    "div",
    { className: "stack" },
    usage && chartsOrJson(usage),
    jsonBlock(fields),
    has_payload && payloadButton(context, fields.hash),
    other &&
      make("p", {}, make("a", { href: addressOf(`sessions/${other}`) }, "Go to the session")),
  );
}

/** @param {UsageSamples} usage */
function chartsOrJson(usage) {
  try {
    return usageCharts(usage);
  } catch {
    // A record that has been tampered with may have anything here, and must still open.
    return jsonBlock({ usage });
  }
}

/**
 * @param {ViewContext} context
 * @param {string} hash
 */
function payloadButton({ api, identity }, hash) {
  if (!identity.scopes.includes("audit_payloads")) {
    const text = "It has a payload. Reading that needs a key with the scope audit_payloads.";
    return make("p", { className: "muted" }, text);
  }
  const reveal = button("Show the payload", async () => {
    const route = `audit/${encodeURIComponent(hash)}/payload`;
    reveal.replaceWith(await api.get(route).then(jsonBlock, problemNote));
  });
  return reveal;
}

/** @param {unknown} value */
const jsonBlock = (value) => make("pre", { tabIndex: 0 }, JSON.stringify(value, null, 2));
