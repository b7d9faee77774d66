// Defines what the host can ask of one document. The host holds this object, and the page cannot
// reach it.

import { aim, nextFrame, obstacleAt, outOfFrame } from "./aim.js";
import {
  boxOf,
  closedRoots,
  elementAt,
  focusedElement,
  is,
  isShown,
  lineage,
  listened,
} from "./dom.js";
import { fieldOf, insertSecret, prepareTyping, selectOptions } from "./fields.js";
import { readLines } from "./lines.js";
import { Refs } from "./refs.js";
import { isChecked, isDisabled, isSecret, labelledControl, roleOf } from "./roles.js";

/** @import { Point } from "./aim.js" */

/** A page is taken to be still after this long without a change, in milliseconds. */
const QUIET = 40;

/** @type {Element[]} */
let frames = [];
/** @type {HTMLElement | undefined} */
let overlay;

/**
 * Wraps a method whose first argument is a ref.
 * @template {unknown[]} A
 * @template R
 * @param {(element: Element, ...rest: A) => R} method
 * @returns {(ref: number, ...rest: A) => R | {stale: true}}
 */
function onRef(method) {
  return (ref, ...rest) => {
    const element = new Refs(0).find(ref);
    return element ? method(element, ...rest) : { stale: true };
  };
}

/** @type {(element: Element) => boolean} */
function isPane(element) {
  const scrolls = /auto|scroll/.test(getComputedStyle(element).overflowY);
  return scrolls && !is(element, "html, body") && element.scrollHeight > element.clientHeight;
}

/** @type {(element: Element) => DOMRect | {problem: string}} */
function reveal(element) {
  if (!isShown(element)) return { problem: "is not visible" };
  element.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
  return boxOf(element).toJSON();
}

export const reader = {
  /** @type {(...nodes: Node[]) => void} Takes nodes that have listeners. */
  learn(...nodes) {
    for (const node of nodes) if (node instanceof Element) listened.add(node);
  },

  /** @type {(...nodes: Node[]) => void} Takes a node from each closed shadow root. */
  learnRoots(...nodes) {
    for (const root of nodes.map((node) => Node.prototype.getRootNode.call(node))) {
      if (root instanceof ShadowRoot) closedRoots.set(root.host, root);
    }
  },

  /** @returns {Point} Where the wheel scrolls the page itself, or else its main pane. */
  wheelPoint() {
    const middle = { x: innerWidth / 2, y: innerHeight / 2 };
    const isInPane = (/** @type {Point} */ { x, y }) =>
      lineage(elementAt(x, y)).some((outer) => is(outer, "iframe, canvas") || isPane(outer));
    const pageScrolls = (document.scrollingElement?.scrollHeight ?? 0) > innerHeight;
    const margins = [
      { ...middle, x: innerWidth - 2 },
      { ...middle, x: 1 },
    ];
    return (pageScrolls && [middle, ...margins].find((point) => !isInPane(point))) || middle;
  },

  /** @type {(next: number, detailed: boolean) => string} */
  read(next, detailed) {
    const read = readLines(next, detailed);
    frames = read.frames;
    return read.json;
  },

  /** @type {(index: number) => Element} The frames of the last reading, in its order. */
  frame: (index) => frames[index],

  /** @type {(selector: string, next: number) => {ref: number, next: number} | {matches: number}} */
  select(selector, next) {
    const isValid = CSS.supports(`selector(${selector})`);
    const found = isValid ? [...Document.prototype.querySelectorAll.call(document, selector)] : [];
    if (found.length !== 1) return { matches: found.length };
    const refs = new Refs(next);
    return { ref: refs.of(found[0], boxOf(found[0])), next: refs.next };
  },

  element: onRef((element) => element),
  field: onRef(fieldOf),
  aim: onRef(aim),
  recheck: onRef((element, /** @type {Point} */ point) => obstacleAt(element, point) ?? point),
  outOfFrame: onRef(outOfFrame),
  prepareTyping: onRef((element, /** @type {{text: string, slowly: boolean}} */ typed) => {
    isSecret(fieldOf(element));
    return prepareTyping(fieldOf(element), typed);
  }),
  insertSecret: onRef((element, /** @type {{text: string, slowly: boolean}} */ typed) =>
    insertSecret(fieldOf(element), typed),
  ),
  selectOptions: onRef((element, /** @type {string[]} */ wanted) =>
    selectOptions(fieldOf(element), wanted),
  ),

  /** Brings a point of a frame into this document's viewport, and checks that nothing covers it. */
  through: onRef(async (frame, /** @type {Point} */ inner) => {
    const { x, y } = outOfFrame(frame, inner);
    if (x < 0 || y < 0 || x >= innerWidth || y >= innerHeight || obstacleAt(frame, { x, y })) {
      frame.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    }
    const before = outOfFrame(frame, inner);
    // The browser routes input by what was last drawn.
    await nextFrame();
    await nextFrame();
    const point = outOfFrame(frame, inner);
    if (point.x !== before.x || point.y !== before.y) return { problem: "is still moving" };
    return obstacleAt(frame, point) ?? point;
  }),

  facts: onRef((element) => {
    const field = fieldOf(element);
    const control = is(element, "label") ? (labelledControl(element) ?? element) : element;
    return {
      role: roleOf(control, control.localName),
      checked: isChecked(control),
      isDisabled: isDisabled(field),
      isSelect: field instanceof HTMLSelectElement,
      isFileInput: is(field, "input[type=file]"),
      takesMany: is(field, "[multiple]"),
      origin: location.origin,
    };
  }),

  bounds: onRef(reveal),

  middle: onRef((element) => {
    const box = reveal(element);
    return "problem" in box ? box : { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  }),

  focus: onRef((element) => {
    /** @type {HTMLElement} */ (fieldOf(element)).focus();
    const hasFocus = lineage(focusedElement()).some(
      (outer) => outer === element || outer === fieldOf(element),
    );
    return hasFocus ? {} : { problem: "does not take the focus" };
  }),

  /**
   * Waits until the page has stopped changing, or `limit` milliseconds.
   * @type {(limit: number) => Promise<void>}
   */
  async settle(limit) {
    const start = performance.now();
    let changed = start;
    const note = () => void (changed = performance.now());
    const observer = new MutationObserver(note);
    observer.observe(document, {
      subtree: true,
      childList: true,
      attributes: true,
      characterData: true,
    });
    addEventListener("scroll", note, true);
    const isEnding = (/** @type {Animation} */ { playState, effect }) =>
      playState === "running" && Number(effect?.getComputedTiming().endTime) < 1000;
    do {
      await nextFrame();
      if (document.getAnimations().some(isEnding)) note();
    } while (performance.now() - changed < QUIET && performance.now() - start < limit);
    observer.disconnect();
    removeEventListener("scroll", note, true);
  },

  /**
   * Draws labelled boxes over the page, in place of any earlier ones.
   * @type {(boxes: [string, number, number, number, number][]) => void}
   */
  label(boxes) {
    overlay?.remove();
    if (boxes.length === 0) return;
    overlay = document.createElement("glovebox-labels");
    overlay.popover = "manual";
    overlay.style.cssText =
      "all: initial; position: absolute; left: 0; top: 0; pointer-events: none";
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
  },
};
