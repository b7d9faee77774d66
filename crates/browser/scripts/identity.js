// Says which control of which item each line is, so that a ref can outlive a re-render.
//
// A control's signature is its place in the markup, its role and name, and the text of each row
// around it. The text outside rows is the page's subject: if "Invoice 12" becomes "Invoice 13", the
// Delete button below it is in doubt, although its signature is the same.

import { attribute, is, parentOf, tagOf } from "./dom.js";
import { FIELDS } from "./roles.js";
import { hasTwin, isStatedRow } from "./rows.js";

/** @import { Item } from "./tree.js" */

/**
 * @typedef {object} Row
 * @property {Element} element
 * @property {Row | undefined} outer
 * @property {boolean} isStated
 * @property {string[]} texts Those of its lines, apart from the lines of stated rows inside it.
 * @property {boolean} hasControl
 * @property {number} [id]
 */

/** @typedef {{id: number, outer?: Scope, isNavigation?: boolean}} Scope A part with its own subject. */
/** @typedef {{path: number, row: Row | undefined, scope: Scope}} Place */

/** A repeated element with more lines than this is part of the layout, and not an item. */
const MAX_ITEM_LINES = 40;

/** A row with more lines than this is not reported whole when a part of it changes. */
const MAX_WHOLE_ROW_LINES = 8;

const SCOPES =
  "main, nav, aside, dialog, [aria-live], [class*=toast], [class*=snackbar], " +
  "[role=main], [role=navigation], [role$=dialog], [role=status], [role=alert]";

/** These texts count things, and do not name them: "2 items left", "1–50 of 113". */
const COUNT = /^[\d,.–-]+( [\p{Ll}\d,.–-]+)+$/u;

/** These numbers are totals, unlike those that name something: "1001", "#12", "INV-045". */
const AMOUNT = /(?<![\p{L}\d#-])(\d+[.,][\d.,]*\d|\d{1,3})(?!\d)/gu;

/** @type {Place} */
const TOP = { path: 0, row: undefined, scope: { id: 0 } };

let lastId = 0;

/** The identities of the lines of one reading. */
export class Identities {
  /** A number stands in for each long string. Equal strings keep their number between readings. */
  #ids = /** @type {Map<string, number>} */ (new Map());
  #places = /** @type {Map<Element, Place>} */ (new Map());
  /** The texts that say what each scope is about, by its id. */
  #subjects = /** @type {Map<number, Set<string>>} */ (new Map());
  /** This map says whether all elements of one place and class are rows. */
  #rowKinds = /** @type {Map<string, boolean>} */ (new Map());
  #doubts = /** @type {Map<string, boolean>} */ (new Map());
  #url = location.href;
  #previous;
  /** Many dialogs are plain elements, which only the reading has recognised. */
  #dialogs;

  /**
   * @param {Item[]} items Every line of the document.
   * @param {Identities | undefined} previous Those of the reading before.
   */
  constructor(items, previous) {
    this.#previous = previous;
    this.#dialogs = new Set(
      items.filter(({ role }) => role === "dialog").map((item) => item.element),
    );
    // Only one earlier reading is compared, and the rest must not stay in memory.
    if (previous) previous.#previous = undefined;
    for (const item of items) this.#addToRows(item);
    for (const item of items) this.#addToSubject(item);
  }

  /** @type {(item: Item) => string} */
  signatureOf({ element, role, name }) {
    const { path } = this.#placeOf(element);
    const target = attribute(element, "href") ?? attribute(element, "name") ?? "";
    const classes = name ? "" : attribute(element, "class")?.split(" ", 1)[0];
    return `${path} ${this.#idOf(this.itemAround(element))} ${role} ${classes} ${target} ${name}`;
  }

  /** @type {(element: Element) => Row | undefined} The nearest row that is an item with controls. */
  itemAround(element) {
    return nearestItem(this.#placeOf(element).row);
  }

  /** @type {(element: Element) => number} The id of the short row that it is in, or zero. */
  shortRowOf(element) {
    let found;
    for (let { row } = this.#placeOf(element); row; row = row.outer) {
      if (row.texts.length > MAX_WHOLE_ROW_LINES) break;
      found = row;
      if (row.isStated) break;
    }
    return found ? this.#intern(found.texts.join("\n")) : 0;
  }

  /** @type {(element: Element) => boolean} Whether the page around it is now about something else. */
  isInDoubt(element) {
    if (!this.#previous) return true;
    // An item's own text says what it is, so a changed total does not put it in doubt.
    const ignoresNumbers = Boolean(this.itemAround(element));
    /** @type {Scope | undefined} */
    let scope = this.#placeOf(element).scope;
    for (; scope; scope = scope.outer) {
      if (this.#hasNewSubject(scope.id, ignoresNumbers)) return true;
      // A menu leads to the same places, whatever the rest of the page shows.
      if (scope.isNavigation) return false;
    }
    return this.#previous.#url !== this.#url;
  }

  /**
   * Text that only comes or only goes is a message. Text that takes the place of other text is not.
   * @type {(scope: number, ignoresNumbers: boolean) => boolean}
   */
  #hasNewSubject(scope, ignoresNumbers) {
    const key = `${scope} ${ignoresNumbers}`;
    if (!this.#doubts.has(key)) {
      const simplify = (/** @type {string} */ text) =>
        ignoresNumbers && !text.startsWith("heading") ? text.replace(AMOUNT, "") : text;
      const subjectsOf = (/** @type {Identities | undefined} */ reading) =>
        new Set(reading && reading.#subjects.get(scope)?.values().map(simplify));
      const before = subjectsOf(this.#previous);
      const now = subjectsOf(this);
      this.#doubts.set(key, !before.isSubsetOf(now) && !now.isSubsetOf(before));
    }
    return Boolean(this.#doubts.get(key));
  }

  /** @param {Item} item */
  #addToRows({ element, name, role, operable }) {
    for (let { row } = this.#placeOf(element); row; row = row.outer) {
      if (row.texts.length <= MAX_ITEM_LINES) row.texts.push(name);
      row.hasControl ||= Boolean(operable) && role !== "link" && !FIELDS.has(role);
      if (row.isStated) {
        row.hasControl ||= Boolean(operable);
        break;
      }
    }
  }

  /** @param {Item} item */
  #addToSubject({ element, name, role, operable, value }) {
    const text = FIELDS.has(role) ? value : operable && role !== "link" ? "" : name;
    const isCount = role !== "heading" && COUNT.test(text ?? "");
    if (!text || isCount || this.itemAround(element)) return;
    const { id } = this.#placeOf(element).scope;
    if (!this.#subjects.has(id)) this.#subjects.set(id, new Set());
    this.#subjects.get(id)?.add(`${role} ${text.replace(/ ?\(\d+\)/g, "")}`);
  }

  /** @type {(element: Element | null) => Place} */
  #placeOf(element) {
    if (!element) return TOP;
    let place = this.#places.get(element);
    if (place) return place;
    let { path, row, scope } = this.#placeOf(parentOf(element));
    // Frameworks make up new ids, with digits in them, each time that they render.
    const id = attribute(element, "id") ?? "";
    path = this.#intern(`${path}/${tagOf(element)}#${/\d/.test(id) ? "" : id}`);
    const isStated = isStatedRow(element);
    if (isStated || this.#isRepeated(element, path))
      row = { element, outer: row, isStated, texts: [], hasControl: false };
    if (is(element, SCOPES) || this.#dialogs.has(element))
      scope = { id: path, outer: scope, isNavigation: is(element, "nav, [role=navigation]") };
    place = { path, row, scope };
    this.#places.set(element, place);
    return place;
  }

  /**
   * The last row of a list has no neighbours, but is still a row if all like it were before.
   * @type {(element: Element, path: number) => boolean}
   */
  #isRepeated(element, path) {
    const kind = `${path} ${attribute(element, "class")?.split(" ", 1)[0]}`;
    const wasRow = this.#previous && this.#previous.#rowKinds.get(kind);
    const isRow = hasTwin(element) || Boolean(wasRow && parentOf(element)?.childElementCount === 1);
    this.#rowKinds.set(kind, isRow && this.#rowKinds.get(kind) !== false);
    return isRow;
  }

  /** @type {(item: Row | undefined) => number} */
  #idOf(item) {
    if (!item) return 0;
    const outer = this.#idOf(nearestItem(item.outer));
    return (item.id ??= this.#intern([outer, keysOf(item.element), ...item.texts].join("\n")));
  }

  /** @type {(text: string) => number} */
  #intern(text) {
    let id = this.#ids.get(text);
    if (id === undefined) {
      id = (this.#previous && this.#previous.#ids.get(text)) ?? ++lastId;
      this.#ids.set(text, id);
    }
    return id;
  }
}

/** @type {(row: Row | undefined) => Row | undefined} */
function nearestItem(row) {
  while (row && (!row.hasControl || row.texts.length > MAX_ITEM_LINES)) row = row.outer;
  return row;
}

/** @type {(row: Element) => string} The attributes by which a page tells its rows apart. */
function keysOf(row) {
  const names = Element.prototype.getAttributeNames.call(row);
  const keys = names.filter((name) => /^(id|data-(.*-)?(id|key))$/.test(name));
  return keys.map((name) => attribute(row, name)).join(" ");
}
