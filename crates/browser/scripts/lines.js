// Flattens the tree into the lines that the host gets, and gives out refs.

import { drawnAs } from "./aim.js";
import { boxOfArea } from "./areas.js";
import { bound, boxOf, focusedElement, lineage, tidy } from "./dom.js";
import { widgetOf } from "./editors.js";
import { Identities } from "./identity.js";
import { splitAtMarks, takeMarks, withoutMarks } from "./marks.js";
import { modalOnTop, withModal } from "./modal.js";
import { Refs } from "./refs.js";
import { FIELDS, REGIONS, documentUrlOf } from "./roles.js";
import { valueOf } from "./states.js";
import { itemsOf } from "./tree.js";

/** @import { Item } from "./tree.js" */

/** @typedef {{item: Item, depth: number, box: DOMRect, inView: boolean, ref: number}} Line */

const MAX_LINES = 300_000;
const MAX_CHARACTERS = 8 << 20;

/** The bits of a line's flags, as `line.rs` reads them. */
const OPERABLE = 1;
const IN_VIEW = 2;
const JOINS = 4;
const SPACED = 8;
const BULLET = 16;
const HIDES_CONTENT = 32;

/** @type {Identities | undefined} */
let lastIdentities;

/**
 * @param {number} next The first unused ref.
 * @param {boolean} detailed Adds boxes and links' URLs.
 * @returns {{json: string, frames: Element[]}}
 */
export function readLines(next, detailed) {
  const { lines, isCut } = flatten();
  const items = lines.map(({ item }) => item);
  const identities = (lastIdentities = new Identities(items, lastIdentities));
  const refs = new Refs(next);
  const targets = lines.filter(
    ({ item }) => item.operable || item.hasRef || REGIONS.has(item.role),
  );
  refs.assign(targets, identities);

  const [navigation] = performance.getEntriesByType("navigation");
  const reading = {
    url: bound(location.href, 8000),
    title: bound(tidy(document.title), 1000),
    status: navigation instanceof PerformanceNavigationTiming ? navigation.responseStatus : 0,
    lines: lines.map((line) => encode(line, identities, detailed)),
    next: refs.next,
    is_cut: isCut,
  };
  const frames = items.filter(({ role }) => role === "iframe").map(({ element }) => element);
  return { json: JSON.stringify(reading), frames };
}

/** @returns {{lines: Line[], isCut: boolean}} */
function flatten() {
  const focused = focusedElement();
  const drawnFocus = (focused && widgetOf(focused)) ?? focused;
  const width = innerWidth;
  const height = innerHeight;
  const lines = /** @type {Line[]} */ ([]);
  const modal = modalOnTop();
  let characters = 0;
  const isFull = () => lines.length >= MAX_LINES || characters >= MAX_CHARACTERS;

  /** @type {(items: Item[], depth: number, isBehind: boolean) => void} */
  function add(items, depth, isBehind) {
    items.forEach((item, index) => {
      const { role, element, operable } = item;
      if (isFull()) return;
      if (role === "text" && repeatsLabel(items, index)) return;
      const box = element instanceof HTMLAreaElement ? boxOfArea(element) : boxOf(element);
      const isFlat = operable && role !== "document" && box.width * box.height === 0;
      if (isFlat && !drawnAs(element) && getComputedStyle(element).display !== "contents") {
        const controls = item.children.filter((child) => child.operable);
        return add(controls, depth, isBehind);
      }
      const behind = isBehind && !lineage(element).some((outer) => outer === modal);
      const inView =
        !behind && box.bottom > 0 && box.right > 0 && box.top < height && box.left < width;
      const states = (item.states ??= []);
      if (element === drawnFocus && FIELDS.has(role)) states.push("focused");
      if (element === modal && role.endsWith("dialog") && !states.includes("modal"))
        states.push("modal");
      for (const part of splitAtMarks(item)) {
        if (isFull()) return;
        takeMarks(part);
        lines.push({ item: part, depth, box, inView, ref: 0 });
        characters += part.name.length + (part.value?.length ?? 0);
      }
      add(item.children, depth + 1, behind);
    });
  }

  const items = documentItems();
  add(modal ? withModal(items, modal) : items, 0, Boolean(modal));
  return { lines, isCut: isFull() };
}

/** @returns {Item[]} */
function documentItems() {
  const element = document.documentElement;
  if (!element) return [];
  if (!documentUrlOf(element)) return itemsOf(element);
  // The browser's PDF viewer draws its pages where no script can read them.
  const value = valueOf(element, "document");
  return [{ role: "document", name: "", value, element, children: [], operable: true }];
}

/** @type {(line: Line, identities: Identities, detailed: boolean) => unknown[]} */
function encode({ item, depth, box, inView, ref }, identities, detailed) {
  const { role, name, element, states, value = "", hint = [] } = item;
  let flags = (item.operable ? OPERABLE : 0) | (inView ? IN_VIEW : 0) | (item.bullet ? BULLET : 0);
  flags |= (item.joins ? JOINS : 0) | (item.spaced ? SPACED : 0);
  flags |= item.hidesContent ? HIDES_CONTENT : 0;
  const needsBounds = detailed || role === "iframe";
  const bounds = needsBounds ? [box.x, box.y, box.width, box.height].map(Math.round) : null;
  const isLink = element instanceof HTMLAreaElement || element instanceof HTMLAnchorElement;
  const url = detailed && isLink ? bound(element.href, 2000) : "";
  const row = identities.shortRowOf(element);
  if (item.parts)
    return [depth, role, "", flags, ref, states, "", hint, url, bounds, row, item.parts];
  return [depth, role, name, flags, ref, states, value, hint, url, bounds, row];
}

/**
 * @type {(items: Item[], index: number) => boolean}
 * @returns Whether that item is text of a label, near the control whose name has that text.
 */
function repeatsLabel(items, index) {
  const label = Element.prototype.closest.call(items[index].element, "label");
  if (!(label instanceof HTMLLabelElement)) return false;
  const name = withoutMarks(items[index].name);
  return items.slice(Math.max(index - 3, 0), index + 4).some((other, at, near) => {
    if (other.element === label.control)
      return other.operable && withoutMarks(other.name).includes(name);
    const isBeside = near[at - 1] === items[index] || near[at + 1] === items[index];
    return isBeside && other.operable && withoutMarks(other.name) === name;
  });
}
