// The form that filters the audit log.

import { make } from "../dom.js";
import { fillForm, filterForm } from "./filters.js";
import { RECORD_TYPES } from "./record-types.js";
import { button, field, input, select } from "./widgets.js";

const TIMES = ["since", "until"];

export class AuditFilters {
  /** @type {string[]} The chosen types, of which a record must have one. */
  #types = [];
  /** Whether the form has changes that the address lacks. */
  #isEdited = false;
  #chips = make("div", { className: "pills chips" });
  #addType = select("type", [["", "Any"], ...asOptions(RECORD_TYPES)]);

  /** @param {Identity} identity */
  constructor({ is_admin, managed_tenants }) {
    const tenant = select("tenant", [["", "All"], ...asOptions(managed_tenants)]);
    const fields = [
      field("Type", this.#addType),
      field("Session", input("session_id", { placeholder: "ses_…" })),
      field("Host", input("host", { placeholder: "example.com" })),
      field("Secret", input("secret", { placeholder: "Its name" })),
      field("From", input("since", { type: "datetime-local", step: "1" })),
      field("Before", input("until", { type: "datetime-local", step: "1" })),
      field("Other id or hash", input("id", { placeholder: "Run, request or key" })),
      ...(is_admin ? [field("Tenant", tenant)] : []),
    ];
    this.element = filterForm("audit", fields, (query) => this.#toAddress(query));
    this.element.append(this.#chips);
    this.element.oninput = () => (this.#isEdited = true);
    this.element.onreset = () => (this.#isEdited = false);
  }

  /** Searches for what has been typed, if that has not been done yet. */
  applyEdits() {
    if (this.#isEdited) this.element.requestSubmit();
  }

  /** @param {URLSearchParams} address */
  show(address) {
    this.#types = address.getAll("type").flatMap((list) => list.split(","));
    const values = new URLSearchParams(address);
    values.delete("type");
    for (const name of TIMES) values.set(name, toLocalTime(address.get(name) ?? ""));
    fillForm(this.element, values);
    this.#isEdited = false;
    this.#addType.options[0].text = this.#types.length > 0 ? "Add another…" : "Any";
    this.#chips.replaceChildren(...this.#types.map((type) => this.#chip(type)));
  }

  /** @param {string} type */
  #chip(type) {
    const remove = () => {
      this.#types = this.#types.filter((other) => other !== type);
      this.#addType.focus();
      this.element.requestSubmit();
    };
    return button(type, remove, { icon: "close", ariaLabel: `Remove the type ${type}` });
  }

  /**
   * The address has instants, so that a link means the same in every time zone.
   *
   * @param {URLSearchParams} query
   */
  #toAddress(query) {
    const types = new Set([...this.#types, this.#addType.value].filter(Boolean));
    query.set("type", [...types].join(","));
    query.set("host", hostIn(query.get("host") ?? ""));
    for (const name of TIMES) {
      const local = query.get(name);
      // A year that is too large stays as it was typed, for the server to refuse.
      if (local) query.set(name, new Date(local).toJSON() ?? local);
    }
  }
}

/**
 * @param {string[]} names
 * @returns {[string, string][]}
 */
const asOptions = (names) => names.map((name) => [name, name]);

/**
 * People paste a URL, or the `host:port` of a session's page, and a record has only the host.
 *
 * @param {string} text
 */
function hostIn(text) {
  const url = text.includes("://") ? text : `http://${text}`;
  return URL.canParse(url) ? new URL(url).hostname : text;
}

/**
 * An instant as the value of a `datetime-local` field.
 *
 * @param {string} instant
 */
function toLocalTime(instant) {
  const date = new Date(instant);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toJSON()?.slice(0, 19) ?? "";
}
