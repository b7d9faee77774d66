// Finds what blocks the page, and gathers its items under a dialog's line.

import { elementAt, is, lineage } from "./dom.js";

/** @import { Item } from "./tree.js" */

/**
 * @returns {Element | undefined} A dialog that blocks the page, or else a fixed layer that covers
 *   all of it, as a dialog made of plain `div`s does.
 */
export function modalOnTop() {
  const points = [
    [0.5, 0.5],
    [0.02, 0.02],
    [0.98, 0.02],
    [0.02, 0.98],
    [0.98, 0.98],
  ];
  const stacks = points.map(([x, y]) => [...lineage(elementAt(x * innerWidth, y * innerHeight))]);
  const stated = stacks[0].find((element) => is(element, ':modal, [aria-modal="true"]'));
  if (stated) return stated;
  const layers = stacks.map((stack) =>
    stack.findLast((element) => getComputedStyle(element).position === "fixed"),
  );
  const [middle, ...corners] = layers;
  if (!middle || !corners.every((layer) => layer && layer === corners[0])) return undefined;
  // An application that is itself one fixed layer covers nothing.
  const below = document.elementsFromPoint(innerWidth / 2, innerHeight / 2);
  const outside = (/** @type {Element} */ element) =>
    !layers.some((layer) => layer && Node.prototype.contains.call(layer, element));
  const hasPageBelow = below.some((element) => outside(element) && !is(element, "html, body"));
  const siblings = [document.body, middle.parentElement]
    .flatMap((outer) => [...(outer?.children ?? [])])
    .filter((child) => !child.contains(middle) && outside(child));
  const hasPageBeside = siblings.some(
    (child) => child instanceof HTMLElement && child.checkVisibility() && child.innerText.trim(),
  );
  return hasPageBelow || hasPageBeside ? middle : undefined;
}

/**
 * Gathers the items of a layer that has no dialog of its own under a line that says what it is.
 * @type {(items: Item[], modal: Element) => Item[]}
 */
export function withModal(items, modal) {
  const isInside = (/** @type {Item} */ item) =>
    lineage(item.element).some((outer) => outer === modal);
  const children = items.filter(isInside);
  if (children.length === 0) {
    return items.map((item) => Object.assign(item, { children: withModal(item.children, modal) }));
  }
  const [only] = children;
  if (children.length === 1 && (only.role.endsWith("dialog") || only.element === modal)) {
    if (!only.role.endsWith("dialog")) only.role = "dialog";
    only.states = ["modal"];
    return items;
  }
  const dialog = { role: "dialog", name: "", element: modal, children, states: ["modal"] };
  return items.flatMap((item) => (item === only ? [dialog] : isInside(item) ? [] : [item]));
}
