// Decides whether a box is clipped to nothing, or lies where no scrolling reaches.

import { boxOf, parentOf } from "./dom.js";

/**
 * @typedef {object} Axis
 * @property {"left" | "top"} start
 * @property {"right" | "bottom"} end
 * @property {"overflowX" | "overflowY"} overflow
 * @property {"scrollLeft" | "scrollTop"} scrolled
 * @property {"scrollWidth" | "scrollHeight"} length
 * @property {(style: CSSStyleDeclaration) => boolean} isReversed Whether it scrolls from its end.
 */

/**
 * How far a pane's content reaches along one axis, in the viewport's coordinates.
 * @typedef {object} ScrollRange
 * @property {Axis} axis
 * @property {number} first
 * @property {number} last
 * @property {boolean} isLocked Whether only a script can scroll it.
 */

/**
 * An element that clips its content, or the viewport.
 * @typedef {{box: DOMRect, style: CSSStyleDeclaration, ranges: ScrollRange[], isPage: boolean}} Pane
 */

/**
 * An element that has a box.
 * @typedef {object} Layer
 * @property {Element} element
 * @property {Layer | undefined} outer
 * @property {CSSStyleDeclaration} style
 * @property {DOMRect} box
 * @property {string} position
 * @property {boolean} isClippedAway
 * @property {Pane | undefined} pane
 */

/** @type {Axis[]} */
const AXES = [
  {
    start: "left",
    end: "right",
    overflow: "overflowX",
    scrolled: "scrollLeft",
    length: "scrollWidth",
    isReversed: ({ direction, writingMode, flexDirection }) =>
      direction === "rtl" || writingMode.endsWith("-rl") || flexDirection === "row-reverse",
  },
  {
    start: "top",
    end: "bottom",
    overflow: "overflowY",
    scrolled: "scrollTop",
    length: "scrollHeight",
    isReversed: ({ flexDirection }) => flexDirection === "column-reverse",
  },
];

/** Nothing can be read through an opening of this many pixels. */
export const MAX_UNSEEN_OPENING = 2;

/** What is nearer than this to a pane that hides it is taken for a drawer that can slide in. */
export const MIN_UNSEEN_DISTANCE = 900;

/** The slides of a carousel are at most this far apart. */
const MAX_SLIDE_GAP = 100;

/** The boxes of one reading. Each element is measured when a text in it is first asked about. */
export class Placements {
  #layers = /** @type {Map<Element, Layer>} */ (new Map());
  /** @type {Pane | undefined} */
  #page;

  /** @type {(element: Element, textBox: DOMRect) => boolean} */
  isOutOfSight(element, textBox) {
    let box = textBox;
    let position = "static";
    /** The layers between the text and the next pane. */
    let inside = /** @type {Layer[]} */ ([]);
    for (let layer = this.#layerOf(element); layer; layer = layer.outer) {
      if (layer.isClippedAway) return true;
      const contains = isContainingBlock(layer, position);
      const { pane } = layer;
      if (contains && pane) {
        const hides = (/** @type {ScrollRange} */ range) =>
          isShut(pane, range) || isBeyondReach({ box, inside }, pane, range);
        if (pane.ranges.some(hides)) return true;
        // Whatever the pane can bring into view is seen if the pane is.
        box = pane.box;
        inside = [];
      }
      inside.push(layer);
      if (contains) position = layer.position;
    }
    const page = (this.#page ??= pagePane());
    return page.ranges.some((range) => isBeyondReach({ box, inside }, page, range));
  }

  /** @type {(element: Element | null) => Layer | undefined} */
  #layerOf(element) {
    if (!element) return undefined;
    let layer = this.#layers.get(element);
    if (layer) return layer;
    const outer = this.#layerOf(parentOf(element));
    const style = getComputedStyle(element);
    if (style.display === "contents") return outer;
    const box = boxOf(element);
    layer = {
      element,
      outer,
      style,
      box,
      position: style.position,
      isClippedAway: isClippedAway(style, box),
      pane: clipsContent(element, style) ? paneOf(element, style, box) : undefined,
    };
    this.#layers.set(element, layer);
    return layer;
  }
}

/** @type {(style: CSSStyleDeclaration, box: DOMRect) => boolean} Whether `clip` or `clip-path` hides the box. */
export function isClippedAway({ position, clip, clipPath }, { width, height }) {
  const lengthsIn = (/** @type {string} */ shape) =>
    shape
      .slice(shape.indexOf("(") + 1)
      .split(/ round | at |\)/, 1)[0]
      .split(/,? /);
  const pixels = (/** @type {string} */ length, /** @type {number} */ whole) =>
    parseFloat(length) * (length.endsWith("%") ? whole / 100 : 1);
  const isNarrow = (/** @type {number[]} */ ...sizes) =>
    sizes.some((size) => size <= MAX_UNSEEN_OPENING);

  if (clip !== "auto" && (position === "absolute" || position === "fixed")) {
    const [top, right, bottom, left] = lengthsIn(clip).map(parseFloat);
    if (isNarrow(right - (left || 0), bottom - (top || 0))) return true;
  }
  if (clipPath === "none") return false;
  const lengths = lengthsIn(clipPath);
  if (clipPath.startsWith("inset(")) {
    const [top, right = top, bottom = top, left = right] = lengths;
    const across = width - pixels(left, width) - pixels(right, width);
    return isNarrow(across, height - pixels(top, height) - pixels(bottom, height));
  }
  if (/^(circle|ellipse)\(/.test(clipPath))
    return isNarrow(...lengths.map((radius) => 2 * pixels(radius, Math.max(width, height))));
  if (!clipPath.startsWith("polygon(") || clipPath.includes("calc(")) return false;
  return [width, height].some((whole, axis) => {
    const points = lengths.filter((_, at) => at % 2 === axis).map((one) => pixels(one, whole));
    return isNarrow(Math.max(...points) - Math.min(...points));
  });
}

/** @type {(layer: Layer, position: string) => boolean} Whether it contains content of this position. */
function isContainingBlock(layer, position) {
  if (position !== "absolute" && position !== "fixed") return true;
  return (
    (position === "absolute" && layer.position !== "static") || layer.style.transform !== "none"
  );
}

/** @type {(element: Element, style: CSSStyleDeclaration) => boolean} */
function clipsContent(element, style) {
  if (style.overflow === "visible" || style.display === "inline") return false;
  return element !== document.documentElement && element !== overflowSource();
}

/** @returns {Element} The element whose `overflow` applies to the viewport instead of to itself. */
function overflowSource() {
  const root = document.documentElement;
  return getComputedStyle(root).overflow === "visible" ? (document.body ?? root) : root;
}

/** @type {(scroller: Element, style: CSSStyleDeclaration, box: DOMRect) => Pane} */
function paneOf(scroller, style, box) {
  const clipped = AXES.filter((axis) => style[axis.overflow] !== "visible");
  const ranges = clipped.map((axis) =>
    rangeOf({ scroller, style, box }, axis, style[axis.overflow]),
  );
  return { box, style, ranges, isPage: false };
}

/** @returns {Pane} */
function pagePane() {
  const scroller = document.scrollingElement ?? document.documentElement;
  const style = getComputedStyle(document.body ?? document.documentElement);
  const box = new DOMRect(0, 0, innerWidth, innerHeight);
  const overflows = getComputedStyle(overflowSource());
  const ranges = AXES.map((axis) =>
    rangeOf({ scroller, style, box }, axis, overflows[axis.overflow]),
  );
  return { box, style, ranges, isPage: true };
}

/**
 * @param {{scroller: Element, style: CSSStyleDeclaration, box: DOMRect}} pane
 * @param {Axis} axis
 * @param {string} overflow
 * @returns {ScrollRange}
 */
function rangeOf({ scroller, style, box }, axis, overflow) {
  const scrolled = Reflect.get(Element.prototype, axis.scrolled, scroller);
  const length = Reflect.get(Element.prototype, axis.length, scroller);
  const first = (axis.isReversed(style) ? box[axis.end] - length : box[axis.start]) - scrolled;
  return {
    axis,
    first,
    last: first + length,
    isLocked: overflow === "hidden" || overflow === "clip",
  };
}

/** @type {(pane: Pane, range: ScrollRange) => boolean} */
function isShut({ box }, { axis }) {
  return box[axis.end] - box[axis.start] <= MAX_UNSEEN_OPENING;
}

/** @type {(one: DOMRect, other: DOMRect, axis: Axis) => number} It is negative if they overlap. */
function gapBetween(one, other, { start, end }) {
  return Math.max(one[start] - other[end], other[start] - one[end]);
}

/** @type {(text: {box: DOMRect, inside: Layer[]}, pane: Pane, range: ScrollRange) => boolean} */
function isBeyondReach({ box, inside }, pane, { axis, first, last, isLocked }) {
  const outsideBox = gapBetween(box, pane.box, axis);
  const outsideRange = Math.max(first - box[axis.end], box[axis.start] - last);
  if (outsideBox < 0 || (outsideRange < 0 && !isLocked)) return false;

  const isAcross = axis.start === "left";
  const block = inside.find(({ style }) => style.display !== "inline") ?? pane;
  const isIndented = isAcross && block.style.textIndent !== "0px";
  if (isIndented && gapBetween(box, block.box, axis) >= 0) return true;

  // Content that only flows past the end of a locked pane is cut short, or waits behind a dialog.
  const isPlaced = isAcross && inside.some(({ position }) => position === "absolute");
  const least = isLocked && !pane.isPage ? MIN_UNSEEN_DISTANCE : 0;
  if (outsideRange < least && !(isPlaced && outsideBox >= MIN_UNSEEN_DISTANCE)) return false;
  return !inside.some(
    (layer) => gapBetween(box, layer.box, axis) < 0 && isSlide(layer, pane, axis),
  );
}

/** @type {(layer: Layer, pane: Pane, axis: Axis) => boolean} Whether its row reaches the pane. */
function isSlide({ element, box }, pane, axis) {
  const parent = element.parentNode;
  if (!parent || element instanceof HTMLFormElement || gapBetween(box, pane.box, axis) < 0)
    return false;
  const isNeighbour = (/** @type {Element | null} */ other) => {
    const gap = other && boxOf(other).width > 0 ? gapBetween(box, boxOf(other), axis) : Infinity;
    return gap >= -MAX_UNSEEN_OPENING && gap <= MAX_SLIDE_GAP;
  };
  if (![element.previousElementSibling, element.nextElementSibling].some(isNeighbour)) return false;
  const ends = [parent.firstElementChild, parent.lastElementChild].map((one) =>
    boxOf(one ?? element),
  );
  const start = Math.min(...ends.map((one) => one[axis.start]));
  const end = Math.max(...ends.map((one) => one[axis.end]));
  return end > pane.box[axis.start] && start < pane.box[axis.end];
}
