// Tracks which element each ref stands for. The host hands out the numbers, so none is ever used
// twice.

import { boxOf, is, isConnected, lineage, parentOf, scrollTopOf } from "./dom.js";
import { textOf } from "./names.js";

/** @typedef {{ref: number, row: string, top: number}} Mark */

const marks = /** @type {WeakMap<Element, Mark>} */ (new WeakMap());
const elements = /** @type {Map<number, WeakRef<Element>>} */ (new Map());
const gone = new FinalizationRegistry((/** @type {number} */ ref) => elements.delete(ref));

/** The text of each row that had a ref in it at the last reading. */
let knownRows = /** @type {Set<string>} */ (new Set());

export class Refs {
  /** Elements that scroll or are placed by hand, as a virtual list and its rows are. */
  static scrollers = /** @type {WeakSet<Element>} */ (new WeakSet());

  /** How far each element's surroundings are scrolled. */
  #scrolled = /** @type {Map<Element, number>} */ (new Map());
  #rows = /** @type {Map<Element, string>} */ (new Map());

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
    if (mark && this.#isRecycled(element, mark, box)) {
      elements.delete(mark.ref);
      mark = undefined;
    }
    if (!mark) {
      marks.set(element, (mark = { ref: this.next++, row: "", top: 0 }));
      elements.set(mark.ref, new WeakRef(element));
      gone.register(element, mark.ref);
    }
    mark.row = this.#rowText(element);
    mark.top = mark.row ? this.#top(element, box) : 0;
    return mark.ref;
  }

  /** Ends a reading of the whole document. */
  finish() {
    knownRows = new Set(this.#rows.values());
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
   * A list reuses a row for another item. The row then reads as another one did, or, in a virtual
   * list, has both changed and moved.
   * @type {(element: Element, mark: Mark, box: DOMRect) => boolean}
   */
  #isRecycled(element, mark, box) {
    const row = mark.row && this.#rowText(element, true);
    if (row === mark.row) return false;
    return (
      knownRows.has(row) ||
      (box.height > 0 && Math.abs(this.#top(element, box) - mark.top) >= box.height)
    );
  }

  /**
   * @param {Element} element
   * @param {boolean} [mayBeAlone] Counts a row that has lost its fellows.
   * @returns {string} The text of the row that it is in, or "" if it is in none.
   */
  #rowText(element, mayBeAlone = false) {
    // A link says where it leads, and there are too many to look around each.
    if (
      element instanceof HTMLAnchorElement &&
      !Refs.scrollers.has(element) &&
      !/^(#?$|javascript:)/.test(element.getAttribute("href") ?? "")
    ) {
      const [, parent] = lineage(element).take(2);
      if (!Refs.scrollers.has(parent)) return "";
    }
    const around = [...lineage(element).take(4)];
    const known = around.find(
      (outer) => this.#rows.has(outer) || (mayBeAlone && wereRows.has(outer)),
    );
    const row = known ?? around.find((outer) => isRow(outer, outer === element));
    if (!row) return "";
    wereRows.add(row);
    if (!this.#rows.has(row)) this.#rows.set(row, textOf(row));
    return this.#rows.get(row) ?? "";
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

const wereRows = /** @type {WeakSet<Element>} */ (new WeakSet());

/** @type {(element: Element, isControl: boolean) => boolean} Whether it is one of several alike. */
function isRow(element, isControl) {
  if (element instanceof HTMLFormElement) return false;
  if (is(element, "li, tr, [role=row], [role=listitem], [role=option]")) return true;
  const { localName, className, previousElementSibling, nextElementSibling } = element;
  const hasTwin = [previousElementSibling, nextElementSibling].some(
    (other) => other?.localName === localName && other.className === className,
  );
  return (
    hasTwin &&
    localName !== "td" &&
    (Refs.scrollers.has(element) || (!isControl && className !== ""))
  );
}

/** @type {(element: Element) => number | undefined} */
export function knownRef(element) {
  return marks.get(element)?.ref;
}
