// Computes the numbers that a browser draws before the items of a list, which are in no text node.

/** Lists of these styles have a bullet or nothing. A quoted style is a bullet of the page's own. */
const UNNUMBERED = /^(none|disc|circle|square|disclosure-.*|".*")$/;

/** @type {[string, number][]} */
const ROMAN_NUMERALS = Object.entries({
  m: 1000,
  cm: 900,
  d: 500,
  cd: 400,
  c: 100,
  xc: 90,
  l: 50,
  xl: 40,
  x: 10,
  ix: 9,
  v: 5,
  iv: 4,
  i: 1,
});

/** The markers of one reading. Each list is counted once, when its first item is asked for. */
export class ListMarkers {
  #ordinals = /** @type {Map<Element, number>} */ (new Map());

  /**
   * @param {Element} item
   * @param {string} style Its `list-style-type`.
   * @returns {string} Its marker, such as `3.` or `c.`, or "" if that is no number.
   */
  of(item, style) {
    if (UNNUMBERED.test(style) || !(item instanceof HTMLLIElement)) return "";
    const list = listOf(item);
    if (list && !this.#ordinals.has(item)) this.#count(list);
    const ordinal = this.#ordinals.get(item);
    return ordinal === undefined ? "" : `${spellOrdinal(ordinal, style)}.`;
  }

  /** @param {Element} list */
  #count(list) {
    const items = [...Element.prototype.querySelectorAll.call(list, "li")].filter(
      (item) => listOf(item) === list && getComputedStyle(item).display === "list-item",
    );
    const isOrdered = list instanceof HTMLOListElement;
    const step = isOrdered && list.reversed ? -1 : 1;
    let next = step < 0 ? items.length : 1;
    if (isOrdered && list.hasAttribute("start")) next = list.start;
    for (const item of items) {
      const stated = parseInt(item.getAttribute("value") ?? "");
      const ordinal = Number.isNaN(stated) ? next : stated;
      this.#ordinals.set(item, ordinal);
      next = ordinal + step;
    }
  }
}

/** @type {(item: Element) => Element | null} */
function listOf(item) {
  return item.closest("ol, ul, menu") ?? item.parentElement;
}

/** @type {(ordinal: number, style: string) => string} Other systems are written as decimals. */
function spellOrdinal(ordinal, style) {
  let text = "";
  let rest = ordinal;
  if (/-(alpha|latin)$/.test(style)) {
    for (; rest > 0; rest = Math.floor((rest - 1) / 26))
      text = String.fromCharCode(97 + ((rest - 1) % 26)) + text;
  } else if (style.endsWith("-roman") && ordinal < 4000) {
    for (const [numeral, value] of ROMAN_NUMERALS)
      for (; rest >= value; rest -= value) text += numeral;
  }
  return (style.startsWith("upper") ? text.toUpperCase() : text) || `${ordinal}`;
}
