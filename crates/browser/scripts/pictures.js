// Helps with screenshots: draws refs over the page, and joins the parts of an element that a
// scrolling pane shows one at a time. The host never decodes a picture, so they are joined here.

import { nextFrame } from "./aim.js";
import { boxOf, is, isShown, lineage, parentOf } from "./dom.js";
import { intersect } from "./scrolling.js";

/** @import { Point, Problem } from "./aim.js" */

/** @type {HTMLElement | undefined} */
let overlay;

/** The parts that have been captured of one element. */
let parts = /** @type {{picture: ImageBitmap, at: Point}[]} */ ([]);

/** Where each pane was before it was scrolled for a picture. */
const scrolledFrom = /** @type {Map<Element, {left: number, top: number}>} */ (new Map());

/** @type {(element: Element) => {isClipped: boolean} | Problem} Scrolls it into view, and gives its box. */
export function reveal(element) {
  if (!isShown(element)) return { problem: "is not visible" };
  element.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
  const box = boxOf(element);
  const shown = intersect(box, clipAround(element));
  const isClipped = shown.width < box.width - 1 || shown.height < box.height - 1;
  return { ...box.toJSON(), isClipped };
}

/**
 * Scrolls the panes around an element so that they show it from `corner` on.
 * @param {Element} element
 * @param {Point} corner A point in the element's own box.
 * @returns {Promise<{shown: DOMRect, at: Point}>} What is shown of it, and where that is in its box.
 */
export async function showPart(element, corner) {
  for (const pane of panesAround(element)) {
    if (!scrolledFrom.has(pane))
      scrolledFrom.set(pane, { left: pane.scrollLeft, top: pane.scrollTop });
    const box = boxOf(element);
    const view = viewOf(pane);
    const left = box.left + corner.x - view.left;
    const top = box.top + corner.y - view.top;
    pane.scrollBy({ left, top, behavior: "instant" });
  }
  await nextFrame();
  const box = boxOf(element);
  const shown = intersect(box, clipAround(element));
  return { shown: shown.toJSON(), at: { x: shown.left - box.left, y: shown.top - box.top } };
}

/** @type {(base64: string, at: Point) => Promise<void>} Keeps a part, whose place is in pixels. */
export async function keepPart(base64, at) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  parts.push({ picture: await createImageBitmap(new Blob([bytes])), at });
}

/**
 * Joins the parts, and scrolls the panes back.
 * @type {(picture: {width: number, height: number, type: string}) => string}
 */
export function joinParts({ width, height, type }) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  for (const { picture, at } of parts) canvas.getContext("2d")?.drawImage(picture, at.x, at.y);
  parts = [];
  for (const [pane, position] of scrolledFrom) pane.scrollTo({ ...position, behavior: "instant" });
  scrolledFrom.clear();
  return canvas.toDataURL(type).split(",")[1];
}

/**
 * Draws labelled boxes over the page, in place of any earlier ones.
 * @type {(boxes: [string, number, number, number, number][]) => void}
 */
export function drawLabels(boxes) {
  overlay?.remove();
  if (boxes.length === 0) return;
  overlay = document.createElement("glovebox-labels");
  overlay.popover = "manual";
  overlay.style.cssText = "all: initial; position: absolute; left: 0; top: 0; pointer-events: none";
  const root = overlay.attachShadow({ mode: "closed" });
  for (const [text, x, y, width, height] of boxes) {
    const box = document.createElement("div");
    const tag = document.createElement("span");
    box.style.cssText = `position: absolute; left: ${x + scrollX}px; top: ${y + scrollY}px;
      width: ${width}px; height: ${height}px; outline: 1px solid #d0021b`;
    tag.style.cssText = `position: absolute; left: -1px; top: ${y > 12 ? -12 : 0}px; padding: 0 2px;
      font: bold 10px/12px sans-serif; color: #fff; background: #d0021b`;
    tag.textContent = text;
    root.appendChild(box).append(tag);
  }
  document.documentElement.appendChild(overlay).showPopover();
}

/**
 * The browser can draw beyond the tab's viewport, but not beyond a frame's.
 * @type {(element: Element) => Element[]}
 */
function panesAround(element) {
  const panes = [...lineage(parentOf(element))].filter((outer) => {
    return !is(outer, "html, body") && /auto|scroll/.test(getComputedStyle(outer).overflow);
  });
  const frame = window === window.top ? null : document.scrollingElement;
  return frame ? [...panes, frame] : panes;
}

/** @type {(pane: Element) => DOMRect} The area in which a pane shows its content. */
function viewOf(pane) {
  if (pane === document.scrollingElement) return new DOMRect(0, 0, innerWidth, innerHeight);
  const { left, top } = boxOf(pane);
  const { clientLeft, clientTop, clientWidth, clientHeight } = pane;
  return new DOMRect(left + clientLeft, top + clientTop, clientWidth, clientHeight);
}

/** @type {(element: Element) => DOMRect} */
function clipAround(element) {
  return panesAround(element).map(viewOf).reduce(intersect, boxOf(element));
}
