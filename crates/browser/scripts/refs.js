// Tracks which element each ref stands for. The host hands out the numbers, so none is ever used
// twice.

import { attribute, boxOf, isConnected, lineage, parentOf, scrollTopOf } from "./dom.js";
import { hasTwin, isStatedRow, textOfRow } from "./rows.js";

/** @import { Identities } from "./identity.js" */
/** @import { Item } from "./tree.js" */

/**
 * What is remembered of an element that has a ref.
 * @typedef {object} Mark
 * @property {number} ref
 * @property {string} row The text of the row that it is in.
 * @property {string[]} subject The name and the number that told this row from the others.
 * @property {number} top Where it is in the list that scrolls it.
 */

/** @typedef {{item: Item, box: DOMRect, ref: number}} Target A line that is to have a ref. */

const marks = /** @type {WeakMap<Element, Mark>} */ (new WeakMap());
const elements = /** @type {Map<number, WeakRef<Element>>} */ (new Map());
const gone = new FinalizationRegistry((/** @type {number} */ ref) => {
  // The ref may have passed to the element's replacement.
  if (!elements.get(ref)?.deref()) elements.delete(ref);
});
const wereRows = /** @type {WeakSet<Element>} */ (new WeakSet());

/** The text of each row that had a ref in it at the last reading. */
let knownRows = /** @type {Set<string>} */ (new Set());

/** The signature and the ref of each target of the last reading, in order. */
let lastTargets = /** @type {{signature: string, ref: number}[]} */ ([]);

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
   * Gives each target of a whole document its ref. An element keeps its own, or inherits the ref of
   * the element that it has certainly replaced, or gets a new one.
   * @type {(targets: Target[], identities: Identities) => void}
   */
  assign(targets, identities) {
    for (const { item, box } of targets) this.#forgetIfRecycled(item.element, box);
    const signatures = signaturesOf(targets, identities);
    const predecessorOf = predecessors(signatures);
    targets.forEach((target, index) => {
      const { element, operable } = target.item;
      const earlier = marks.has(element) ? undefined : predecessorOf(index, Boolean(operable));
      if (earlier && isVacant(earlier) && !(operable && identities.isInDoubt(element)))
        bind(element, earlier);
      target.ref = this.#update(element, target.box);
    });
    this.#noteSubjects(targets);
    knownRows = new Set(this.#rows.values());
    lastTargets = targets.map(({ ref }, index) => ({ signature: signatures[index], ref }));
  }

  /** @type {(element: Element) => number} The ref of an element that a selector has found. */
  of(element) {
    this.#forgetIfRecycled(element, boxOf(element));
    return this.#update(element, boxOf(element));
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

  /** @type {(element: Element, box: DOMRect) => number} */
  #update(element, box) {
    const mark = marks.get(element) ?? bind(element, this.next++);
    mark.row = this.#rowText(element);
    mark.top = mark.row ? this.#top(element, box) : 0;
    return mark.ref;
  }

  /** @type {(element: Element, box: DOMRect) => void} */
  #forgetIfRecycled(element, box) {
    const mark = marks.get(element);
    if (!mark || !this.#isRecycled(element, mark, box)) return;
    elements.delete(mark.ref);
    marks.delete(element);
  }

  /**
   * A list reuses a row for another item. The row then reads as another one did, or has lost the
   * word that named its item, or, in a virtual list, has both changed and moved.
   * @type {(element: Element, mark: Mark, box: DOMRect) => boolean}
   */
  #isRecycled(element, mark, box) {
    const row = mark.row && this.#rowText(element, true);
    if (row === mark.row) return false;
    return (
      knownRows.has(row) ||
      mark.subject.some((word) => !wordsIn(row).includes(word)) ||
      (box.height > 0 && Math.abs(this.#top(element, box) - mark.top) >= box.height)
    );
  }

  /**
   * Notes which item each control belongs to, where its own name does not say.
   * @param {Target[]} targets
   */
  #noteSubjects(targets) {
    const uniqueWords = uniqueWordsByRow([...this.#rows.values()]);
    const namesakes = countEach(targets.map(({ item }) => `${item.role} ${item.name}`));
    for (const { item } of targets) {
      const mark = marks.get(item.element);
      if (!mark) continue;
      mark.subject = [];
      if (!mark.row || !item.operable) continue;
      const isRepeated = namesakes.get(`${item.role} ${item.name}`) !== 1;
      if (!isRepeated && !lineage(item.element).take(3).some(isStatedRow)) continue;
      const own = wordsIn(item.name);
      const distinct = uniqueWords.get(mark.row)?.filter((word) => !own.includes(word)) ?? [];
      const name = distinct.find((word) => /\p{L}/u.test(word)) ?? distinct.at(0);
      // A short number is more often a quantity, which may change, than an id.
      const id = distinct.slice(0, 2).find((word) => /\d{4}/.test(word));
      mark.subject = [name, id].filter((word) => word !== undefined);
    }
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
    const around = [...lineage(element).take(6)];
    const near = around.slice(0, 4);
    const row =
      around.find(isStatedRow) ??
      near.find((outer) => this.#rows.has(outer) || (mayBeAlone && wereRows.has(outer))) ??
      near.find((outer) => isRepeatedRow(outer, outer === element));
    if (!row) return "";
    wereRows.add(row);
    if (!this.#rows.has(row)) this.#rows.set(row, textOfRow(row));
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

/** @type {(element: Element) => number | undefined} */
export function knownRef(element) {
  return marks.get(element)?.ref;
}

/** @type {(element: Element, ref: number) => Mark} */
function bind(element, ref) {
  const earlier = elements.get(ref)?.deref();
  if (earlier) marks.delete(earlier);
  const mark = { ref, row: "", subject: [], top: 0 };
  marks.set(element, mark);
  elements.set(ref, new WeakRef(element));
  gone.register(element, ref);
  return mark;
}

/** @type {(ref: number) => boolean} Whether no element of the page has this ref any more. */
function isVacant(ref) {
  const element = elements.get(ref)?.deref();
  return !element || !isConnected(element);
}

/**
 * Within one item, controls that look alike are told apart by their order.
 * @type {(targets: Target[], identities: Identities) => string[]}
 */
function signaturesOf(targets, identities) {
  const counts = /** @type {Map<object, Map<string, number>>} */ (new Map());
  return targets.map(({ item }) => {
    const signature = identities.signatureOf(item);
    const around = identities.itemAround(item.element);
    if (!around) return signature;
    const inItem = counts.get(around) ?? new Map();
    counts.set(around, inItem.set(signature, (inItem.get(signature) ?? 0) + 1));
    return `${inItem.get(signature)} ${signature}`;
  });
}

/**
 * @param {string[]} signatures Those of this reading.
 * @returns {(index: number, isControl: boolean) => number | undefined} Finds the one ref of the last
 *   reading that a target can be. Equal controls are matched only if nothing else has changed either.
 *   Equal containers, such as two tables, are matched in order if there are as many as before.
 */
function predecessors(signatures) {
  const before = lastTargets;
  const isUnchanged =
    before.length === signatures.length &&
    before.every(({ signature }, index) => signature === signatures[index]);
  if (isUnchanged) return (index) => before[index].ref;
  const earlier = Map.groupBy(before, ({ signature }) => signature);
  const counts = /** @type {Map<string, number>} */ (new Map());
  const positions = signatures.map((signature) => {
    const position = counts.get(signature) ?? 0;
    counts.set(signature, position + 1);
    return position;
  });
  return (index, isControl) => {
    const candidates = earlier.get(signatures[index]) ?? [];
    const count = counts.get(signatures[index]);
    const isCertain = candidates.length === count && (count === 1 || !isControl);
    return isCertain ? candidates[positions[index]].ref : undefined;
  };
}

/** @type {(element: Element, isControl: boolean) => boolean} */
function isRepeatedRow(element, isControl) {
  if (!Refs.scrollers.has(element) && isControl) return false;
  // A row without a class must have more than the control in it, or any wrapper would be one.
  const hasContent = attribute(element, "class") || element.childNodes.length > 1;
  return Boolean(hasContent || Refs.scrollers.has(element)) && hasTwin(element);
}

/** @type {(rows: string[]) => Map<string, string[]>} Lists the words that only one row has. */
function uniqueWordsByRow(rows) {
  const words = rows.map(wordsIn);
  const rowsWith = countEach(words.flatMap((inRow) => [...new Set(inRow)]));
  const isUnique = (/** @type {string} */ word) => rowsWith.get(word) === 1;
  return new Map(rows.map((row, index) => [row, words[index].filter(isUnique)]));
}

/** @type {(text: string) => string[]} */
function wordsIn(text) {
  return text.match(/[\p{L}\p{N}]+/gu) ?? [];
}

/** @type {(keys: string[]) => Map<string, number>} */
function countEach(keys) {
  const counts = new Map();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}
