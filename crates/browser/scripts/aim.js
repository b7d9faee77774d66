// Finds the point at which an element can be operated, or says why there is none.

import { boxOfArea, imageOf } from "./areas.js";
import {
  attribute,
  bound,
  boxOf,
  childrenOf,
  elementAt,
  is,
  isShown,
  lineage,
  listened,
  tagOf,
} from "./dom.js";
import { boxUnderSkin, widgetOf } from "./editors.js";
import { statedName, textOf } from "./names.js";
import { knownRef } from "./refs.js";
import { labelledControl, roleOf } from "./roles.js";
import { isDisabled } from "./states.js";

/**
 * @typedef {{role: string, name: string, ref?: number}} Cover
 * @typedef {{problem: string, cover?: Cover}} Problem
 * @typedef {{x: number, y: number}} Point
 */

/** Where in an element's box to try, as shares of its width and height. */
const SPOTS = [
  [0.5, 0.5],
  [0.2, 0.5],
  [0.8, 0.5],
  [0.5, 0.2],
  [0.5, 0.8],
  [0.05, 0.1],
  [0.95, 0.9],
];

/** Some elements are never hovered, and are clicked after this many frames all the same. */
const MAX_HOVER_FRAMES = 10;

/** @returns {Promise<unknown>} The next frame. One that is off screen may never be drawn. */
export function nextFrame() {
  return new Promise((resolve) => {
    requestAnimationFrame(resolve);
    setTimeout(resolve, 100);
  });
}

/**
 * @param {Element} element
 * @param {boolean} needsEnabled
 * @param {boolean} needsRest Keys go to an element wherever it is, so typing waits only for an
 *   animation, at whose end a page often moves the focus.
 * @returns {Promise<Point | Problem>} A point in the frame's viewport.
 */
export async function aim(element, needsEnabled, needsRest = true) {
  const target = drawnAs(element);
  if (!target) return { problem: "is not visible" };
  if (needsEnabled && isDisabled(labelledControl(element) ?? element))
    return { problem: "is disabled" };

  target.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
  const before = boxOf(target).toJSON();
  if (needsRest || isAnimated(target)) await nextFrame();
  // A change that was waiting for this frame shows only in the next.
  if (isAnimated(target)) await nextFrame();
  if (JSON.stringify(before) !== JSON.stringify(boxOf(target)))
    return { problem: "is still moving" };

  let outcome = freePoint(element, target);
  // A sticky header or footer covers only some places.
  for (const block of /** @type {const} */ (["center", "end", "start"])) {
    if (!("problem" in outcome)) break;
    target.scrollIntoView({ block, inline: "center", behavior: "instant" });
    outcome = freePoint(element, target);
  }
  return outcome;
}

/**
 * An element that shrinks when it is hovered, as an icon does until its other picture has loaded,
 * flickers under the pointer. It is in place only while it is not hovered, and would then slip
 * away between a press and its release.
 * @type {(point: Point) => Promise<void>}
 */
export async function waitUntilHovered({ x, y }) {
  for (let frame = 0; frame < MAX_HOVER_FRAMES; frame++) {
    const hit = elementAt(x, y);
    // In quirks mode, a bare `:hover` matches only links.
    if (!hit || is(hit, ":is(:hover)")) return;
    await nextFrame();
  }
}

/** @type {(element: Element) => boolean} */
function isAnimated(element) {
  const around = new Set(lineage(element));
  return document.getAnimations().some(({ effect, playState }) => {
    return (
      playState === "running" &&
      effect instanceof KeyframeEffect &&
      around.has(/** @type {Element} */ (effect.target))
    );
  });
}

/**
 * @param {Element} element
 * @returns {Element | undefined} What a person points at: it, else its label or its content.
 */
export function drawnAs(element) {
  if (element instanceof HTMLAreaElement) return imageOf(element);
  const widget = widgetOf(element);
  if (widget) return widget;
  const labels = element instanceof HTMLInputElement ? [...(element.labels ?? [])] : [];
  const { width, height, right } = boxOf(element);
  const isTiny = width <= 2 || height <= 2 || right + scrollX < 0;
  const inside = Array.prototype.slice.call(
    Element.prototype.querySelectorAll.call(element, "*"),
    0,
    20,
  );
  return [...(isTiny ? labels : []), element, ...inside].find(isShown);
}

/** @type {(box: Element) => boolean} Whether only its label is drawn, and that is all one link. */
export function isBehindLink(box) {
  const label = drawnAs(box);
  if (!(label instanceof HTMLLabelElement) || isDisabled(box)) return false;
  const link = label.querySelector("a[href]");
  return Boolean(link && textOf(link) === textOf(label));
}

/** @type {(element: Element, target: Element) => Point | Problem} */
function freePoint(element, target) {
  /** @type {Problem | undefined} */
  let obstacle;
  const rects =
    element instanceof HTMLAreaElement
      ? [boxOfArea(element)]
      : [...Element.prototype.getClientRects.call(target), ...ownTextBoxes(target)];
  for (const rect of rects) {
    const left = Math.max(rect.left, 0);
    const top = Math.max(rect.top, 0);
    const width = Math.min(rect.right, innerWidth) - left;
    const height = Math.min(rect.bottom, innerHeight) - top;
    for (const [across, down] of width > 0 && height > 0 ? SPOTS : []) {
      const point = { x: left + width * across, y: top + height * down };
      const problem = obstacleAt(element, point);
      if (!problem && !innerControl(element, point)) return point;
      obstacle ??= problem ?? {
        problem: "is covered by",
        cover: describe(innerControl(element, point) ?? element),
      };
    }
  }
  return obstacle ?? { problem: "is outside the viewport, and cannot be scrolled into it" };
}

/**
 * A label or a row may be covered by links almost everywhere but on its own words.
 * @type {(element: Element) => DOMRect[]}
 */
function ownTextBoxes(element) {
  const range = document.createRange();
  const texts = childrenOf(element).filter((child) => child instanceof Text && child.data.trim());
  return texts.slice(0, 10).flatMap((text) => {
    range.selectNodeContents(text);
    return [...range.getClientRects()].slice(0, 2);
  });
}

/**
 * A click on a card must not land on a button in the card, unless that is all there is to it.
 * @type {(element: Element, point: Point) => Element | undefined}
 */
function innerControl(element, { x, y }) {
  const path = [...lineage(elementAt(x, y))];
  return path
    .slice(0, Math.max(path.indexOf(element), 0))
    .filter((inner) => knownRef(inner) !== undefined && !isMerePart(inner))
    .find((inner) => textOf(inner) !== textOf(element));
}

/** @type {(inner: Element) => boolean} Whether a click on it is as good as one on what is around it. */
function isMerePart(inner) {
  return /^(cell|img)$/.test(roleOf(inner, tagOf(inner))) && !listened.has(inner);
}

/**
 * @param {Element} element
 * @param {Point} point
 * @returns {Problem | undefined} What would get a click there in the element's place.
 */
export function obstacleAt(element, { x, y }) {
  const hit = elementAt(x, y);
  const path = [...lineage(hit)];
  if (!hit) return { problem: "is outside the viewport" };
  if (
    path.includes(widgetOf(element) ?? element) ||
    labelledControl(hit) === element ||
    (listened.has(hit) && boxUnderSkin(hit) === element) ||
    isSlottedInto(hit, element, x, y)
  )
    return undefined;

  const own = new Set(lineage(element));
  const apart = path.filter((outer) => !own.has(outer));
  if (apart.length === 0) return { problem: "does not take pointer events, or is clipped" };
  const cover = apart.find((outer) => knownRef(outer) !== undefined) ?? apart[apart.length - 1];
  return { problem: "is covered by", cover: describe(cover) };
}

/** @type {(cover: Element) => Cover} */
function describe(cover) {
  const label = attribute(cover, "id")
    ? `#${attribute(cover, "id")}`
    : (attribute(cover, "class") ?? "");
  const name = bound(statedName(cover) || textOf(cover) || label, 80);
  return { role: roleOf(cover, tagOf(cover)) || tagOf(cover), name, ref: knownRef(cover) };
}

/**
 * Slotted content counts as its host's, though it is drawn inside an element of the shadow root.
 * @type {(hit: Element, element: Element, x: number, y: number) => boolean}
 */
function isSlottedInto(hit, element, x, y) {
  const root = Node.prototype.getRootNode.call(element);
  if (!(root instanceof ShadowRoot) || !lineage(hit).some((outer) => outer === root.host))
    return false;
  const slots = [...Element.prototype.querySelectorAll.call(element, "slot")];
  const drawn = slots.flatMap((slot) =>
    /** @type {HTMLSlotElement} */ (slot).assignedNodes({ flatten: true }),
  );
  return drawn.some(
    (node) =>
      node.contains(hit) ||
      (node instanceof Text && hit === root.host && root.elementsFromPoint(x, y).includes(element)),
  );
}

/**
 * Carries a point from a frame's viewport to that of the document around it.
 * @param {Element} frame
 * @param {Point} point
 * @returns {Point}
 */
export function outOfFrame(frame, { x, y }) {
  const box = boxOf(frame);
  const style = getComputedStyle(frame);
  const scale = frame instanceof HTMLElement ? box.width / (frame.offsetWidth || 1) : 1;
  return {
    x: box.left + (frame.clientLeft + parseFloat(style.paddingLeft) + x) * scale,
    y: box.top + (frame.clientTop + parseFloat(style.paddingTop) + y) * scale,
  };
}
