// The dashboard's search of the audit log.

import { call, explain } from "./api.js";
import { byId, make, onSubmit } from "./dom.js";

const PAGE = 50;
const SVG = "http://www.w3.org/2000/svg";

/** @type {[RegExp, string[]][]} What a word may be, by its look. A hash is tried as both. */
const KINDS = [
  [/^ses_/, ["session_id"]],
  [/^run_[0-9a-f]+$/, ["run_id"]],
  [/^krn_/, ["kernel_id"]],
  [/^req_/, ["request_id"]],
  [/^(key_[0-9a-f]+|admin|server)$/, ["actor"]],
  [/^[0-9a-f]{64}$/i, ["payload_sha256", "hash"]],
];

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

/** @type {[string, string, number, string][]} Each curve's column, title, divisor and unit. */
const CURVES = [
  ["cpu_ms", "Processor", 1000, "s"],
  ["memory_kb", "Memory", 1024, "MiB"],
  ["sent_bytes", "Sent", 1024, "KiB"],
  ["received_bytes", "Received", 1024, "KiB"],
];

let round = 0;

export function openAudit() {
  byId("audit", HTMLDialogElement).showModal();
  search();
}

export function forgetAudit() {
  round += 1;
  byId("records").replaceChildren();
  byId("audit", HTMLDialogElement).close();
}

function search() {
  /** @type {Record<string, string>[]} */
  let queries = [{ limit: `${PAGE}` }];
  for (const word of byId("audit-words", HTMLInputElement).value.match(/\S+/g)?.slice(0, 5) ?? []) {
    const names = KINDS.find(([look]) => look.test(word))?.[1] ?? ["type"];
    queries = queries.flatMap((query) => names.map((name) => ({ ...query, [name]: word })));
  }
  byId("records").replaceChildren();
  load(queries);
}

/** @param {Record<string, string>[]} queries The first that finds anything is shown. */
async function load([query, ...others]) {
  const [mine, status, more] = [++round, byId("audit-status"), byId("audit-more")];
  [status.textContent, more.hidden] = ["", true];
  try {
    /** @type {Listing<AuditRecord>} */
    const { items, next_cursor } = await call("GET", `audit?${new URLSearchParams(query)}`);
    if (mine !== round) return;
    if (items.length === 0 && others.length > 0) return load(others);
    byId("records").append(...items.map(row));
    if (items.length === 0) status.textContent = "No record matches.";
    more.hidden = !next_cursor;
    more.onclick = () => load([{ ...query, cursor: `${next_cursor}` }]);
  } catch (error) {
    if (mine === round) status.textContent = explain(error);
  }
}

/** @param {AuditRecord} record */
function row(record) {
  const isRefusal = Boolean(record.rule ?? record.error ?? record.error_type);
  const when = new Date(record.time).toLocaleString([], {
    dateStyle: "short",
    timeStyle: "medium",
  });
  const summary = make(
    "summary",
    {},
    make("time", { dateTime: record.time }, when),
    make("strong", { className: isRefusal ? "problem" : "" }, record.type),
    make("bdi", {}, GIST.flatMap((name) => record[name] ?? []).join(" · ")),
    make("code", {}, `${record.run_id ?? record.session_id ?? ""}`),
    make("span", {}, `${record.tenant} · ${record.actor}`),
  );
  const details = make("details", {}, summary);
  details.addEventListener("toggle", () => details.append(...whole(record)), { once: true });
  return make("li", {}, details);
}

/** @param {AuditRecord} record */
function whole({ usage, has_payload, ...fields }) {
  /** @param {unknown} value */
  const block = (value) => make("pre", { tabIndex: 0 }, JSON.stringify(value, null, 2));
  const reveal = make("button", { type: "button", hidden: !has_payload }, "Show the payload");
  reveal.onclick = () =>
    call("GET", `audit/${fields.hash}/payload`)
      .then(block, (error) => make("p", { className: "problem" }, explain(error)))
      .then((shown) => reveal.replaceWith(shown));
  const curves = usage ? CURVES.map((curve) => figure(usage, curve)) : [];
  return [make("div", { className: "curves" }, ...curves), block(fields), reveal];
}

/**
 * @param {Record<string, (number | null)[]>} usage
 * @param {[string, string, number, string]} curve
 */
function figure(usage, [column, title, divisor, unit]) {
  const [times, values] = [usage.t_ms.map(Number), usage[column].map(Number)];
  const [end, most] = [Math.max(...times), Math.max(...values)];
  const points = values.map(
    (value, at) => `${(times[at] / (end || 1)) * 100},${29 - (value / (most || 1)) * 28}`,
  );
  const [picture, line] = ["svg", "polyline"].map((name) => document.createElementNS(SVG, name));
  line.setAttribute(
    "points",
    [column === "memory_kb" ? points[0].replace(/.*,/, "0,") : "0,29", ...points].join(" "),
  );
  picture.setAttribute("viewBox", "0 0 100 30");
  picture.setAttribute("preserveAspectRatio", "none");
  picture.append(line);
  const amount = usage[column].includes(null)
    ? "not measured"
    : `${(most / divisor).toFixed(1)} ${unit}`;
  return make("figure", {}, make("figcaption", {}, `${title}: ${amount}`), picture);
}

onSubmit("audit-form", search);
