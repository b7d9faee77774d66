// Recognises the rows of lists and tables, including those that are only repeated elements.

import { attribute, is, tagOf } from "./dom.js";

/** @type {(element: Element) => boolean} Whether its markup says that it is a row. */
export function isStatedRow(element) {
  const tag = tagOf(element);
  if (tag === "li" || tag === "tr") return true;
  return /^(row|listitem|option|treeitem)$/.test(attribute(element, "role") ?? "");
}

/** @type {(element: Element) => boolean} Whether it has a neighbour that is built the same way. */
export function hasTwin(element) {
  if (element instanceof HTMLFormElement || is(element, "td, th")) return false;
  return (
    areAlike(element, element.previousElementSibling) ||
    areAlike(element, element.nextElementSibling)
  );
}

/** @type {(one: Element, other: Element | null) => boolean} */
export function areAlike(one, other) {
  if (!other || kindOf(one) !== kindOf(other)) return false;
  return kindOf(one.firstElementChild) === kindOf(other.firstElementChild);
}

/**
 * Later classes usually say what state an element is in, so only the first counts.
 * @type {(element: Element | null) => string}
 */
function kindOf(element) {
  return element ? `${tagOf(element)}.${attribute(element, "class")?.split(" ", 1)[0] ?? ""}` : "";
}
