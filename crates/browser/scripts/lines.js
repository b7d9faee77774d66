// Flattens the tree into the lines that the host gets, and gives out refs.

import { drawnAs } from "./aim.js";
import { boxOfArea } from "./areas.js";
import { bound, boxOf, elementAt, focusedElement, is, lineage, tidy } from "./dom.js";
import { Refs } from "./refs.js";
import { FIELDS, REGIONS } from "./roles.js";
import { itemsOf } from "./tree.js";

/** @import { Item } from "./tree.js" */

const MAX_LINES = 300_000;
const MAX_CHARACTERS = 8 << 20;

/** The bits of a line's flags, as `line.rs` reads them. */
const OPERABLE = 1;
const IN_VIEW = 2;
const JOINS = 4;
const SPACED = 8;
const BULLET = 16;

/**
 * @param {number} next The first unused ref.
 * @param {boolean} detailed Adds boxes and links' URLs.
 * @returns {{json: string, frames: Element[]}}
 */
export function readLines(next, detailed) {
  const refs = new Refs(next);
  const focused = focusedElement();
  const frames = /** @type {Element[]} */ ([]);
  const width = innerWidth;
  const height = innerHeight;
  const lines = /** @type {unknown[][]} */ ([]);
  const modal = modalOnTop();
  let characters = 0;

  /** @type {(items: Item[], depth: number, isBehind: boolean) => void} */
  function add(items, depth, isBehind) {
    items.forEach((item, index) => {
      if (lines.length >= MAX_LINES || characters >= MAX_CHARACTERS) return;
      const { role, element, operable, states = [] } = item;
      if (
        role === "text" &&
        [items[index - 1], items[index + 1]].some((other) => repeats(item, other))
      )
        return;
      const isArea = element instanceof HTMLAreaElement;
      const box = isArea ? boxOfArea(element) : boxOf(element);
      const isFlat = operable && box.width * box.height === 0;
      if (isFlat && !drawnAs(element) && getComputedStyle(element).display !== "contents")
        return add(
          item.children.filter((child) => child.operable),
          depth,
          isBehind,
        );
      const behind = isBehind && !lineage(element).some((outer) => outer === modal);
      const inView =
        !behind && box.bottom > 0 && box.right > 0 && box.top < height && box.left < width;
      const ref = operable || REGIONS.has(role) ? refs.of(element, box) : 0;
      if (element === focused && FIELDS.has(role)) states.push("focused");
      if (element === modal && role.endsWith("dialog") && !states.includes("modal"))
        states.push("modal");
      if (role === "iframe") frames.push(element);

      let flags = (operable ? OPERABLE : 0) | (inView ? IN_VIEW : 0) | (item.bullet ? BULLET : 0);
      flags |= (item.joins ? JOINS : 0) | (item.spaced ? SPACED : 0);
      const bounds =
        detailed || role === "iframe"
          ? [box.x, box.y, box.width, box.height].map(Math.round)
          : null;
      const url =
        detailed && (isArea || element instanceof HTMLAnchorElement)
          ? bound(element.href, 2000)
          : "";
      lines.push([
        depth,
        role,
        item.name,
        flags,
        ref,
        states,
        item.value ?? "",
        item.hint ?? [],
        url,
        bounds,
      ]);
      characters += item.name.length + (item.value?.length ?? 0);
      add(item.children, depth + 1, behind);
    });
  }

  const items = document.documentElement ? itemsOf(document.documentElement) : [];
  add(modal ? withModal(items, modal) : items, 0, Boolean(modal));
  refs.finish();
  const isCut = lines.length >= MAX_LINES || characters >= MAX_CHARACTERS;
  const page = { url: bound(location.href, 8000), title: bound(tidy(document.title), 1000) };
  return { json: JSON.stringify({ ...page, lines, next: refs.next, is_cut: isCut }), frames };
}

/**
 * A label's text beside the control that it names.
 * @type {(text: Item, other: Item | undefined) => boolean}
 */
function repeats(text, other) {
  return (
    Boolean(other?.operable) && other?.name === text.name && is(text.element, "label, label *")
  );
}

/**
 * @returns {Element | undefined} A dialog that blocks the page, or else a fixed layer that covers
 *   all of it, as a dialog made of plain `div`s does.
 */
function modalOnTop() {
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
  const siblings = [...(document.body?.children ?? [])].filter(
    (child) => !child.contains(middle) && outside(child),
  );
  const hasPageBeside = siblings.some(
    (child) => child instanceof HTMLElement && child.checkVisibility() && child.innerText.trim(),
  );
  return hasPageBelow || hasPageBeside ? middle : undefined;
}

/**
 * Gathers the items of a layer that has no dialog of its own under a line that says what it is.
 * @type {(items: Item[], modal: Element) => Item[]}
 */
function withModal(items, modal) {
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
