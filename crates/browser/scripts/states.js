// Computes an element's states and its value.

import { attribute, bound, is, parentOf, tagOf, tidy } from "./dom.js";
import { hasEditContext } from "./editors.js";
import { CONTROLS, FIELDS, documentUrlOf } from "./roles.js";

/** Many pages show a selection only by a class such as `selected`, `is-active` or `tab--current`. */
const STATE_CLASS =
  /(?:^|\s|(?<!\b(?:no|not|non))[-_])(selected|chosen|checked|active|current|unread|starred|completed)(?=$|\s|__)/gi;
const SELF_DESCRIBING = "input, select, textarea, [aria-checked], [aria-pressed], [aria-selected]";
const SORT_CLASS = /sort(?:ed|ing)?[-_]*(asc|desc)/i;

/** Fields whose problem the browser has announced, as it does when a form is not sent. */
const reported = /** @type {WeakSet<EventTarget>} */ (new WeakSet());
addEventListener("invalid", ({ target }) => target && reported.add(target), true);

/** Fields that have been password fields, and may be shown as plain text now. */
const secrets = /** @type {WeakSet<Element>} */ (new WeakSet());

/** What they have held, in case the page copies it into a plain field. */
const secretValues = /** @type {Set<string>} */ (new Set());
const MAX_SECRETS = 1000;

const MAX_VALUE = 2000;

/** @type {(element: Element) => boolean} */
export function isDisabled(element) {
  return is(
    element,
    ':disabled, [inert], [inert] *, [aria-disabled="true"], [aria-disabled="true"] *',
  );
}

/** @type {(element: Element) => boolean | "mixed"} */
export function isChecked(element) {
  if (element instanceof HTMLInputElement) return element.indeterminate ? "mixed" : element.checked;
  const stated = attribute(element, "aria-checked") ?? attribute(element, "aria-pressed");
  return stated === "mixed" ? stated : stated === "true";
}

/** @type {(field: Element) => void} A secret field never shows its value. */
export function markSecret(field) {
  secrets.add(field);
}

/** @type {(element: Element) => boolean} */
export function isSecret(element) {
  if (!(element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement))
    return false;
  const isMasked = getComputedStyle(element).getPropertyValue("-webkit-text-security") !== "none";
  if (element.type === "password" || isMasked || /password/.test(element.autocomplete))
    secrets.add(element);
  if (!secrets.has(element)) return secretValues.has(element.value);
  if (element.value.length > 3 && secretValues.size < MAX_SECRETS) secretValues.add(element.value);
  return true;
}

/**
 * @param {Element} element
 * @param {string} role
 * @returns {string[]} Words from a fixed list, and numbers: nothing that the page wrote.
 */
export function statesOf(element, role) {
  const states = /** @type {string[]} */ ([]);
  const aria = (/** @type {string} */ name) => attribute(element, `aria-${name}`);
  if (role === "heading") {
    return [`level=${Math.min(Math.max(parseInt(aria("level") ?? tagOf(element)[1]) || 2, 1), 9)}`];
  }
  if (role.endsWith("dialog")) return is(element, ':modal, [aria-modal="true"]') ? ["modal"] : [];
  if (role === "row") return selectionOf(element);
  if (!CONTROLS.has(role) && role !== "cell") return states;

  if (element instanceof HTMLInputElement) {
    if (isSecret(element)) states.push("password", ...(element.value ? ["filled"] : []));
    else if (/^(color|date|datetime-local|file|month|time|week)$/.test(element.type))
      states.push(element.type.replace("-local", ""));
  }
  const checked = isChecked(element);
  if (checked) states.push(checked === "mixed" ? "mixed" : aria("pressed") ? "pressed" : "checked");
  const expanded = tagOf(element) === "summary" ? `${is(element, "[open] > *")}` : aria("expanded");
  if (expanded === "true" || expanded === "false")
    states.push(expanded === "true" ? "expanded" : "collapsed");
  states.push(...selectionOf(element));
  const order = role === "cell" && sortOrderOf(element);
  if (order) states.push(order);
  if (isDisabled(element)) states.push("disabled");
  if (FIELDS.has(role)) {
    if (is(element, '[readonly], [aria-readonly="true"]')) states.push("readonly");
    if (is(element, '[required], [aria-required="true"]')) states.push("required");
  }
  if (aria("invalid") === "true" || validationMessageOf(element)) states.push("invalid");
  if (role !== "draggable" && attribute(element, "draggable") === "true") states.push("draggable");
  return states;
}

/**
 * @param {Element} element
 * @param {string} role
 * @returns {string} What a field holds, unless that is secret.
 */
export function valueOf(element, role) {
  if (element instanceof HTMLSelectElement) {
    return [...element.selectedOptions].map((option) => tidy(option.label)).join(", ");
  }
  if (element instanceof HTMLInputElement && element.type === "file") {
    return [...(element.files ?? [])].map((file) => file.name).join(", ");
  }
  if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) {
    return FIELDS.has(role) && !isSecret(element) ? bound(element.value, MAX_VALUE) : "";
  }
  if (role === "document") return bound(fileNameOf(documentUrlOf(element) ?? ""), MAX_VALUE);
  if (element instanceof HTMLCanvasElement && hasEditContext(element)) {
    return bound(Reflect.get(element, "editContext").text, MAX_VALUE);
  }
  if (element instanceof HTMLProgressElement || element instanceof HTMLMeterElement) {
    return `${element.value}/${element.max}`;
  }
  return attribute(element, "aria-valuetext") ?? attribute(element, "aria-valuenow") ?? "";
}

/** @type {(cell: Element) => string | undefined} How the table is sorted by this heading. */
export function sortOrderOf(cell) {
  const stated =
    attribute(cell, "aria-sort") ?? SORT_CLASS.exec(attribute(cell, "class") ?? "")?.[1];
  return ["ascending", "descending"].find((order) => stated && order.startsWith(stated));
}

/** @type {(element: Element) => string} What the browser has told the user about a field. */
export function validationMessageOf(element) {
  const isTold = is(element, ":user-invalid") || reported.has(element);
  return isTold && "validationMessage" in element ? tidy(`${element.validationMessage}`) : "";
}

/** @type {(element: Element) => string[]} The states that only classes show. */
function statesByClass(element) {
  const parent = parentOf(element);
  const isWrapped = parent?.firstElementChild === element && is(parent, "li, td");
  const classes = (isWrapped ? [element, parent] : [element]).map((one) => attribute(one, "class"));
  const words = [...classes.join(" ").matchAll(STATE_CLASS)].map(([, word]) => word.toLowerCase());
  return [...new Set(words)];
}

/** @type {(element: Element) => string[]} */
function selectionOf(element) {
  const selected = attribute(element, "aria-selected");
  const states = selected === "true" ? ["selected"] : [];
  if ((attribute(element, "aria-current") ?? "false") !== "false") states.push("current");
  const isStated = states.length > 0 || is(element, SELF_DESCRIBING);
  return isStated ? states : statesByClass(element);
}

/** @type {(url: string) => string} */
function fileNameOf(url) {
  return /^https?:/.test(url) ? (new URL(url).pathname.split("/").at(-1) ?? "") : "";
}
