// Which element each ref stands for. The host hands out the numbers, so none is ever used twice.

import { boxOf, isConnected, parentOf, scrollTopOf } from "./dom.js";
import { statedName, textOf } from "./names.js";

/** @typedef {{ref: number, label: string, top: number}} Mark */

const marks = /** @type {WeakMap<Element, Mark>} */ (new WeakMap());
const elements = /** @type {Map<number, WeakRef<Element>>} */ (new Map());
const gone = new FinalizationRegistry((/** @type {number} */ ref) => elements.delete(ref));

export class Refs {
  /** How far each element's surroundings are scrolled. */
  #scrolled = /** @type {Map<Element, number>} */ (new Map());

  /** @param {number} next The first unused number. */
  constructor(next) {
    this.next = next;
  }

  /**
   * @param {Element} element
   * @param {DOMRect} box
   * @returns {number} Its ref, which is new only if it had none or has been recycled.
   */
  of(element, box) {
    let mark = marks.get(element);
    const top = this.#top(element, box);
    if (mark && this.#isRecycled(element, mark, box)) {
      elements.delete(mark.ref);
      mark = undefined;
    }
    if (!mark) {
      marks.set(element, (mark = { ref: this.next++, label: "", top }));
      elements.set(mark.ref, new WeakRef(element));
      gone.register(element, mark.ref);
    }
    Object.assign(mark, { label: this.#isInScroller(element) ? identity(element) : "", top });
    return mark.ref;
  }

  /**
   * @param {number} ref
   * @returns {Element | undefined} Its element, if that is still in the page and still itself.
   */
  find(ref) {
    const element = elements.get(ref)?.deref();
    const mark = element && marks.get(element);
    return mark && isConnected(element) && !this.#isRecycled(element, mark, boxOf(element))
      ? element
      : undefined;
  }

  /**
   * A virtual list reuses a row for another item: the row both moves and changes its text.
   * @type {(element: Element, mark: Mark, box: DOMRect) => boolean}
   */
  #isRecycled(element, mark, box) {
    const hasMoved = box.height > 0 && Math.abs(this.#top(element, box) - mark.top) >= box.height;
    return hasMoved && mark.label !== "" && mark.label !== identity(element);
  }

  /** Marks an element that scrolls, or that places its children, as a virtual list does. */
  static scrollers = /** @type {WeakSet<Element>} */ (new WeakSet());

  /** @type {(element: Element) => boolean} */
  #isInScroller(element) {
    /** @type {Element | null} */
    let outer = element;
    for (let level = 0; outer && level < 8; level++, outer = parentOf(outer)) {
      if (Refs.scrollers.has(outer)) return true;
    }
    return false;
  }

  /** @type {(element: Element, box: DOMRect) => number} */
  #top(element, box) {
    return box.top + this.#scrolledAround(parentOf(element));
  }

  /** @type {(element: Element | null) => number} */
  #scrolledAround(element) {
    if (!element) return 0;
    let offset = this.#scrolled.get(element);
    if (offset === undefined) {
      offset = scrollTopOf(element) + this.#scrolledAround(parentOf(element));
      this.#scrolled.set(element, offset);
    }
    return offset;
  }
}

/**
 * What tells one item's control from another's: its name, else the text of its row.
 * @type {(element: Element) => string}
 */
function identity(element) {
  const row = parentOf(element);
  const own = statedName(element) || textOf(element);
  return `${own} ${row && boxOf(row).height <= 3 * boxOf(element).height + 24 ? textOf(row) : ""}`;
}

/** @type {(element: Element) => number | undefined} */
export function knownRef(element) {
  return marks.get(element)?.ref;
}
