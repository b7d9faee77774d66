// Defines what the host can ask of one document. The host holds this object, and the page cannot
// reach it.

import { aim, isBehindLink, nextFrame, obstacleAt, outOfFrame, waitUntilHovered } from "./aim.js";
import { missedArrival, watchPointer } from "./arrival.js";
import {
  attribute,
  bound,
  boxOf,
  closedRoots,
  focusedElement,
  is,
  lineage,
  listened,
} from "./dom.js";
import {
  fieldOf,
  hasRefusedEdit,
  insertSecret,
  paste,
  prepareTyping,
  selectOptions,
} from "./fields.js";
import { readLines } from "./lines.js";
import { drawLabels, joinParts, keepPart, reveal, showPart } from "./pictures.js";
import { Refs, knownRef } from "./refs.js";
import { documentUrlOf, labelledControl, roleOf } from "./roles.js";
import { scrolledDistance, watchScrolling, wheelPoint } from "./scrolling.js";
import { settle } from "./settle.js";
import { learnSheet, unreadSheets } from "./sheets.js";
import { isChecked, isDisabled, isSecret } from "./states.js";

/** @import { Point } from "./aim.js" */

/** @type {Element[]} */
let frames = [];

/** The classes of the element that the pointer last arrived on, as they were then. */
let pointedAt = { ref: 0, classes: /** @type {Set<string>} */ (new Set()) };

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

/** @type {(element: Element) => Set<string>} Its classes and its parent's, apart from passing ones. */
function lastingClasses(element) {
  const names = lineage(element)
    .take(2)
    .flatMap((outer) => attribute(outer, "class")?.split(/\s+/) ?? []);
  return new Set(names.filter((name) => name && !/focus|hover|ripple|touched/i.test(name)));
}

/** Says whether the tab has frames. The last reading counts too, as `length` omits shadow roots. */
function tabHasFrames() {
  return window !== top || window.length > 0 || frames.length > 0;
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

  density: () => devicePixelRatio,
  unreadSheets,
  learnSheet,
  wheelPoint,
  watchScrolling,
  scrolledDistance,
  settle,
  drawLabels,
  keepPart,
  joinParts,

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
    return { ref: refs.of(found[0]), next: refs.next };
  },

  element: onRef((element) => element),
  field: onRef(fieldOf),
  aim: onRef((element, /** @type {boolean} */ needsEnabled) => {
    watchPointer();
    return aim(element, needsEnabled);
  }),
  aimKeyboard: onRef((element) => aim(element, true, false)),
  recheck: onRef(async (element, /** @type {Point} */ point) => {
    const missed = tabHasFrames() && missedArrival(element, point);
    if (missed) return missed;
    await waitUntilHovered(point);
    pointedAt = { ref: knownRef(element) ?? 0, classes: lastingClasses(element) };
    return obstacleAt(element, point) ?? point;
  }),

  /** Says which classes the element has gained and lost since the pointer arrived on it. */
  classChanges: onRef((element) => {
    const now = lastingClasses(element);
    const before = knownRef(element) === pointedAt.ref ? pointedAt.classes : now;
    const list = (/** @type {Set<string>} */ names) => bound([...names].join(" "), 100);
    return { gained: list(now.difference(before)), lost: list(before.difference(now)) };
  }),

  hasRefusedEdit: onRef((element) => hasRefusedEdit(fieldOf(element))),
  showPart: onRef(showPart),
  documentUrl: onRef((element) => ({ url: documentUrlOf(element) })),

  /**
   * Fetches a file as the page would.
   * @type {(url: string, limit: number) => Promise<string | false>} Its bytes in base64, or false if
   *   there are more than `limit`.
   */
  async download(url, limit) {
    const blob = await (await fetch(url, { cache: "force-cache" })).blob();
    if (blob.size > limit) return false;
    const files = new FileReader();
    files.readAsDataURL(blob.slice());
    await new Promise((resolve) => (files.onloadend = resolve));
    return `${files.result}`.split(",")[1] ?? "";
  },

  /** @type {(url: string) => Promise<void>} Sends a request for the sake of its login challenge. */
  async provokeChallenge(url) {
    await fetch(url, { mode: "no-cors", credentials: "include", cache: "no-store" });
  },

  outOfFrame: onRef(outOfFrame),
  prepareTyping: onRef((element, /** @type {{text: string, slowly: boolean}} */ typed) => {
    isSecret(fieldOf(element));
    return prepareTyping(fieldOf(element), typed);
  }),
  insertSecret: onRef((element, /** @type {{text: string, slowly: boolean}} */ typed) =>
    insertSecret(fieldOf(element), typed),
  ),
  paste: onRef((element, /** @type {string} */ text) => paste(fieldOf(element), text)),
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
      isBehindLink: isBehindLink(control),
      isFileInput: is(field, "input[type=file]"),
      takesMany: is(field, "[multiple]"),
      origin: location.origin,
    };
  }),

  bounds: onRef(reveal),

  middle: onRef((element) => {
    const box = reveal(element);
    if ("problem" in box) return box;
    const { x, y, width, height } = boxOf(element);
    return { x: x + width / 2, y: y + height / 2 };
  }),

  focus: onRef((element) => {
    /** @type {HTMLElement} */ (fieldOf(element)).focus();
    const hasFocus = lineage(focusedElement()).some(
      (outer) => outer === element || outer === fieldOf(element),
    );
    return hasFocus ? {} : { problem: "does not take the focus" };
  }),

  hasFocusedElement: () =>
    document.activeElement !== document.body || Boolean(document.body?.isContentEditable),
};
