// Tells whether a move of the pointer has reached the element that it was aimed at.
//
// Where a tab has frames in other processes, Chromium sends input to the frame that was last drawn
// at the point. Until the page is drawn again, that can be another frame, or another place in this one.

import { obstacleAt } from "./aim.js";
import { elementAt, is } from "./dom.js";

/** @import { Point, Problem } from "./aim.js" */

/** Rounding moves a point by no more than this many pixels. */
const MAX_ROUNDING = 1;

/** @type {Point | undefined} Where the pointer has moved in this document while it was watched. */
let arrivedAt;

/** @type {(event: PointerEvent) => void} */
function recordArrival({ isTrusted, clientX, clientY }) {
  if (isTrusted) arrivedAt = { x: clientX, y: clientY };
}

/** Starts recording where the pointer arrives. `:hover` would not tell this move from an earlier one. */
export function watchPointer() {
  arrivedAt = undefined;
  addEventListener("pointermove", recordArrival, true);
}

/**
 * @param {Element} element
 * @param {Point} point Where the pointer was sent after `watchPointer`.
 * @returns {Problem | undefined}
 */
export function missedArrival(element, point) {
  removeEventListener("pointermove", recordArrival, true);
  const hit = elementAt(point.x, point.y);
  // The events over a frame go to the document inside it.
  if (hit && is(hit, "iframe, frame, object, embed")) return undefined;
  if (arrivedAt) {
    const distance = Math.hypot(arrivedAt.x - point.x, arrivedAt.y - point.y);
    if (distance <= MAX_ROUNDING || !obstacleAt(element, arrivedAt)) return undefined;
  }
  return { problem: "is not reached by the pointer; the page may not have been drawn yet" };
}
