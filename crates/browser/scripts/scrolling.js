// Chooses where a wheel scrolls the page, and measures how far it has gone.

import { boxOf, childrenOf, elementAt, is, lineage } from "./dom.js";

/** @import { Point } from "./aim.js" */

/** @typedef {{dx: number, dy: number, remaining: number}} Distance How far it went, and still can. */

/** Where in a pane to try the wheel, as shares of its visible width and height. */
const WHEEL_SPOTS = [
  [0.5, 0.5],
  [0.998, 0.5],
  [0.001, 0.5],
  [0.5, 0.02],
  [0.5, 0.98],
];

/** Where the elements under the wheel were scrolled to before it turned. */
let watched = /** @type {{element: Element, left: number, top: number}[]} */ ([]);

/**
 * @param {boolean} isSideways
 * @returns {Point} Where the wheel scrolls the page itself, or else its largest pane that is not covered.
 */
export function wheelPoint(isSideways) {
  const takesWheel = (/** @type {Element} */ element) =>
    is(element, "iframe, canvas") || isPane(element, isSideways);
  const pointIn = (/** @type {DOMRect} */ box, /** @type {Element | undefined} */ pane) =>
    WHEEL_SPOTS.map(([across, down]) => ({
      x: box.left + box.width * across,
      y: box.top + box.height * down,
    })).find(({ x, y }) => lineage(elementAt(x, y)).find(takesWheel) === pane);

  const viewport = new DOMRect(0, 0, innerWidth, innerHeight);
  const onPage = pageScrolls(isSideways) && pointIn(viewport, undefined);
  if (onPage) return onPage;
  const panes = [...everyElement()].filter(takesWheel).map((pane) => {
    const box = intersect(boxOf(pane), viewport);
    return { pane, box, area: box.width * box.height };
  });
  for (const { pane, box, area } of panes.sort((a, b) => b.area - a.area)) {
    const point = area > 0 && pointIn(box, pane);
    if (point) return point;
  }
  return { x: innerWidth / 2, y: innerHeight / 2 };
}

/** @type {(point: Point) => boolean} Starts measuring there, and says whether that is possible. */
export function watchScrolling({ x, y }) {
  const hit = elementAt(x, y);
  watched = [...lineage(hit)].map((element) => {
    return { element, left: element.scrollLeft, top: element.scrollTop };
  });
  return Boolean(hit) && !lineage(hit).some((outer) => is(outer, "iframe, canvas, embed, object"));
}

/** @returns {Promise<Distance>} How far the wheel has scrolled since `watchScrolling`. */
export async function scrolledDistance() {
  const origins = watched.splice(0);
  const distance = distanceFrom(origins);
  if (distance) return distance;
  // The compositor scrolls, and the document learns of it only in its next frame.
  await new Promise(requestAnimationFrame);
  return distanceFrom(origins) ?? { dx: 0, dy: 0, remaining: 0 };
}

/** @type {(origins: typeof watched) => Distance | undefined} Of the innermost element that has moved. */
function distanceFrom(origins) {
  for (const { element, left, top } of origins) {
    const dx = Math.round(element.scrollLeft - left);
    const dy = Math.round(element.scrollTop - top);
    if (dx === 0 && dy === 0) continue;
    const position = Math.abs(dy === 0 ? element.scrollLeft : element.scrollTop);
    const end =
      dy === 0
        ? element.scrollWidth - element.clientWidth
        : element.scrollHeight - element.clientHeight;
    return { dx, dy, remaining: Math.round((dy || dx) > 0 ? end - position : position) };
  }
  return undefined;
}

/** @type {(one: DOMRect, other: DOMRect) => DOMRect} */
export function intersect(one, other) {
  const left = Math.max(one.left, other.left);
  const top = Math.max(one.top, other.top);
  const width = Math.max(Math.min(one.right, other.right) - left, 0);
  const height = Math.max(Math.min(one.bottom, other.bottom) - top, 0);
  return new DOMRect(left, top, width, height);
}

/** @type {(isSideways: boolean) => boolean} */
function pageScrolls(isSideways) {
  const page = document.scrollingElement;
  if (!page || !overflows(page, isSideways)) return false;
  // A page hides its overflow while a dialog is open.
  const holders = [document.documentElement, document.body ?? page];
  return !holders.some((holder) => /hidden|clip/.test(overflowOf(holder, isSideways)));
}

/** @type {(element: Element, isSideways: boolean) => boolean} */
function isPane(element, isSideways) {
  if (element === document.scrollingElement || !overflows(element, isSideways)) return false;
  return /auto|scroll/.test(overflowOf(element, isSideways)) && !is(element, "html");
}

/** @type {(element: Element, isSideways: boolean) => boolean} */
function overflows(element, isSideways) {
  return isSideways
    ? element.scrollWidth > element.clientWidth + 1
    : element.scrollHeight > element.clientHeight + 1;
}

/** @type {(element: Element, isSideways: boolean) => string} */
function overflowOf(element, isSideways) {
  return getComputedStyle(element)[isSideways ? "overflowX" : "overflowY"];
}

/** @returns {Generator<Element>} Every element of the document, inside shadow roots too. */
function* everyElement() {
  const waiting = /** @type {Node[]} */ ([document.documentElement]);
  for (let node; (node = waiting.pop());) {
    if (!(node instanceof Element)) continue;
    yield node;
    for (const child of childrenOf(node)) waiting.push(child);
  }
}
