// The audit log: its filters, its records, and their export.

import { make } from "../dom.js";
import { AuditFilters } from "./audit-filters.js";
import { PAGE_SIZE, pageLinks, queryForServer } from "./filters.js";
import { recordList } from "./records.js";
import { currentAddress } from "./router.js";
import { verificationNotice } from "./verification.js";
import { Loaded, button, emptyNote, pageHeading } from "./widgets.js";

/** @type {[RegExp, string[]][]} The fields that an id may be in, by its look. */
const ID_FIELDS = [
  [/^ses_\w+$/, ["session_id"]],
  [/^run_\w+$/, ["run_id"]],
  [/^krn_\w+$/, ["kernel_id"]],
  [/^req_\w+$/, ["request_id"]],
  [/^(key_\w+|admin|server)$/, ["actor"]],
  [/^[0-9a-f]{64}$/i, ["hash", "payload_sha256"]],
];

const HOSTS_IN_LOG =
  "The log has only the hosts that were denied or were sent a secret. Each session's page lists those that it reached.";

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function auditView(context) {
  const { api, identity } = context;
  const filters = new AuditFilters(identity);
  const results = new Loaded();
  let address = new URLSearchParams();

  const exportRecords = async () => {
    filters.applyEdits();
    const query = await toServerQuery(api, currentAddress().query);
    query.delete("cursor");
    await api.download(`audit/export?${query}`, "audit.jsonl");
  };
  const exportButton = button("Export", exportRecords, {
    icon: "download",
    title: "Saves every record that matches the filters, as JSON lines",
  });
  const read = async () => {
    const query = await toServerQuery(api, address);
    query.set("limit", `${PAGE_SIZE}`);
    /** @type {Listing<AuditRecord>} */
    const page = await api.get(`audit?${query}`);
    return { ...page, address: `${address}` };
  };
  return {
    element: make(
      "div",
      { id: "audit", className: "stack" },
      pageHeading("Audit log", exportButton),
      verificationNotice(context),
      filters.element,
      results.element,
    ),
    showQuery(query) {
      address = query;
      filters.show(query);
      const none = `No record matches.${query.has("host") ? ` ${HOSTS_IN_LOG}` : ""}`;
      return results.load(read, ({ items, next_cursor }) => [
        items.length > 0 ? recordList(context, items) : emptyNote(none),
        pageLinks("audit", query, next_cursor),
      ]);
    },
  };
}

/**
 * Replaces the address's `id` with the filter for its kind of id.
 *
 * @param {import("./api.js").Api} api
 * @param {URLSearchParams} address
 */
async function toServerQuery(api, address) {
  const query = queryForServer(address);
  const ids = query.getAll("id");
  query.delete("id");
  // A link may repeat `type`, which the server takes only as one list.
  if (query.has("type")) query.set("type", query.getAll("type").join(","));
  for (const id of ids) query.append(await fieldOf(api, id), id);
  return query;
}

/**
 * @param {import("./api.js").Api} api
 * @param {string} id
 */
async function fieldOf(api, id) {
  const [field, other] = ID_FIELDS.find(([look]) => look.test(id))?.[1] ?? [];
  if (!field)
    throw new Error(`"${id}" is not one hash, or one id of a run, kernel, request or key.`);
  if (!other) return field;
  /** @type {Listing<AuditRecord>} */
  const { items } = await api.get(`audit?${field}=${id}&limit=1`);
  return items.length > 0 ? field : other;
}
