// Collects items, and joins the text of neighbouring inline elements as a person reads it.

import { parentOf, tagOf, tidy } from "./dom.js";
import { markUnseen } from "./marks.js";
import { isSpaced } from "./styles.js";

/** @import { Item } from "./tree.js" */

/** White space that counts is held as these control characters, which tidying leaves alone. */
export const LINE_BREAK = "\0";
const KEPT_SPACE = "\x01";
const KEPT_TAB = "\x02";

const WORD_CHARACTER = /[\p{L}\p{N}]/u;

export class Flow {
  /** @type {Item[]} */
  items = [];
  /** The last character of the text that is not an item yet. */
  lastCharacter = "";
  #text = "";
  /** @type {Element | undefined} */
  #around;
  /** The inline elements that have begun or ended since the last text. */
  #edges = /** @type {Element[]} */ ([]);
  #joins = false;
  #spaced = false;

  /** @type {(text: string, around: Element, isUnseen?: boolean) => void} */
  write(text, around, isUnseen = false) {
    if (!text) return;
    if (this.#edges.length > 0 && this.#hasGapBefore(text[0])) this.#text += " ";
    this.#edges.length = 0;
    if (!this.#around && /\S/.test(text)) this.#around = around;
    this.#text += isUnseen ? markUnseen(text) : text;
    this.lastCharacter = text[text.length - 1];
  }

  /**
   * Writes text whose white space is drawn.
   * @type {(text: string, around: Element, isUnseen: boolean) => void}
   */
  writePreformatted(text, around, isUnseen) {
    const kept = text
      .replaceAll("\n", LINE_BREAK)
      .replace(/[ \u00a0]/g, KEPT_SPACE)
      .replaceAll("\t", KEPT_TAB);
    this.write(kept, around, isUnseen);
  }

  /** @param {Element} element An inline element that begins or ends here. */
  markEdge(element) {
    this.#edges.push(element);
  }

  /** @type {(item: Item, isInline: boolean) => void} */
  add(item, isInline) {
    this.#flush();
    this.items.push(Object.assign(item, { joins: this.#joins && isInline, spaced: this.#spaced }));
    this.#joins = isInline;
    this.#spaced = false;
  }

  /** @returns {Item[]} */
  endLine() {
    this.#flush();
    this.#joins = false;
    return this.items;
  }

  /** @type {(character: string) => boolean} */
  #hasGapBefore(character) {
    if (!WORD_CHARACTER.test(this.lastCharacter) || !WORD_CHARACTER.test(character)) return false;
    const isBetweenDigits = /\d\d/.test(this.lastCharacter + character);
    return this.#edges.some((element) => isSetApart(element, isBetweenDigits));
  }

  #flush() {
    if (!this.#text) return;
    const text = this.#text;
    const element = this.#around;
    const name = element
      ? tidy(text)
          .replace(/ ?\0 ?/g, "\n")
          .replaceAll(KEPT_SPACE, " ")
          .replaceAll(KEPT_TAB, "\t")
          .replace(/^\n+/, "")
          .trimEnd()
      : "";
    if (element && name) {
      const spaced = this.#spaced || /^\s/.test(text);
      this.items.push({ role: "text", name, element, children: [], joins: this.#joins, spaced });
      this.#joins = true;
    }
    this.#text = "";
    this.#around = undefined;
    this.#spaced = /\s/.test(this.lastCharacter);
    this.lastCharacter = "";
  }
}

/**
 * @param {Element} element An inline element whose text touches other text in the markup.
 * @param {boolean} isBetweenDigits Two numbers must not read as one, so less is needed to part them.
 * @returns {boolean} Whether a person sees it as a word of its own, as with a badge.
 */
export function isSetApart(element, isBetweenDigits) {
  if (tagOf(element) === "mark") return false;
  const style = getComputedStyle(element);
  if (isSpaced(style)) return true;
  if (!isBetweenDigits) return false;
  const outer = getComputedStyle(parentOf(element) ?? element);
  return (
    style.backgroundColor !== "rgba(0, 0, 0, 0)" ||
    style.fontSize !== outer.fontSize ||
    /badge|count/i.test(element.getAttribute("class") ?? "")
  );
}
