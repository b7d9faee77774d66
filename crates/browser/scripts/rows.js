// Recognises the rows of lists and tables, including those that are only repeated elements.

import { attribute, childrenOf, is, tagOf, tidy } from "./dom.js";

/** The first elements of a row say which item it has, so the rest are not read. */
const MAX_ROW_ELEMENTS = 200;

/** The text in these is not the item's: it is code, a choice, or what someone has typed. */
const NOT_ITEM_TEXT = "script, style, select, textarea, [contenteditable=true]";

/**
 * Hidden text is included, because asking for each element's style would take most of the time.
 * @type {(row: Element) => string} The text by which a row's item is recognised.
 */
export function textOfRow(row) {
  let left = MAX_ROW_ELEMENTS;
  /** @type {(node: Node) => string} */
  const textIn = (node) => {
    if (node instanceof Text) return node.data;
    if (!(node instanceof Element) || left-- < 0 || is(node, NOT_ITEM_TEXT)) return "";
    return attribute(node, "aria-label") || attribute(node, "alt") || textOfChildren(node);
  };
  const textOfChildren = (/** @type {Element} */ outer) => childrenOf(outer).map(textIn).join(" ");
  return tidy(textOfChildren(row));
}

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
