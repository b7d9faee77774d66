// The filters and the pages of a list, which are both kept in its address.

import { make } from "../dom.js";
import { addressOf, go } from "./router.js";

export const PAGE_SIZE = 50;

/**
 * A form that goes to the address of its values, when it is submitted or a choice is made.
 *
 * @param {string} path
 * @param {HTMLElement[]} fields
 * @param {(query: URLSearchParams) => void} [adjust] turns the form's values into the address's
 */
export function filterForm(path, fields, adjust) {
  const buttons = make(
    "div",
    { className: "buttons" },
    make("button", { type: "submit", className: "primary" }, "Search"),
    make("a", { className: "button", href: addressOf(path), onclick: () => form.reset() }, "Clear"),
  );
  const form = make("form", { className: "filters", role: "search" }, ...fields, buttons);
  form.onsubmit = (event) => {
    event.preventDefault();
    const query = new URLSearchParams();
    new FormData(form).forEach((value, name) => query.set(name, `${value}`.trim()));
    adjust?.(query);
    go(addressOf(path, query));
  };
  form.onchange = ({ target }) => target instanceof HTMLSelectElement && form.requestSubmit();
  return form;
}

/**
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} query
 */
export function fillForm(form, query) {
  for (const control of form.elements) {
    if (control instanceof HTMLInputElement || control instanceof HTMLSelectElement) {
      control.value = query.get(control.name) ?? "";
    }
  }
}

/**
 * The query for the server. It has all of the address's, so the server refuses what is unknown.
 *
 * @param {URLSearchParams} address
 */
export function queryForServer(address) {
  const query = new URLSearchParams(address);
  // The server would take this for a credential, and not refuse it.
  query.delete("token");
  return query;
}

/**
 * Links to the first page of a list and to the next, where it has them.
 *
 * @param {string} path
 * @param {URLSearchParams} query
 * @param {string | null} nextCursor
 */
export function pageLinks(path, query, nextCursor) {
  /** @type {(label: string, cursor: string) => HTMLElement} */
  const link = (label, cursor) => {
    const target = new URLSearchParams(query);
    target.set("cursor", cursor);
    const href = addressOf(path, target);
    return make("a", { className: "button", href, onclick: () => scrollTo(0, 0) }, label);
  };
  const newest = query.has("cursor") && link("Newest", "");
  const older = nextCursor && link("Older", nextCursor);
  return (
    (newest || older) && make("nav", { className: "buttons", ariaLabel: "Pages" }, newest, older)
  );
}
