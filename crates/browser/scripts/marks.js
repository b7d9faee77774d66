// Marks the unseen parts of a text in a way that lasts while texts are joined into names and rows.

import { tidy } from "./dom.js";

/** @import { Item } from "./tree.js" */

/**
 * This string comes before and after each unseen part. It is random, so that a page cannot write it,
 * and made of control characters, which tidying leaves alone.
 */
const MARK = String.fromCharCode(
  ...crypto.getRandomValues(new Uint8Array(16)).map((byte) => 0x0e + (byte % 16)),
);

/** Neither white space nor what `flow.js` holds in its place needs a mark. */
// eslint-disable-next-line no-control-regex
const WORDS = /[^\s\0-\x02](.*[^\s\0-\x02])?/s;

/** @type {(text: string) => string} */
export function markUnseen(text) {
  return withoutMarks(text).replace(WORDS, (words) => (tidy(words) ? MARK + words + MARK : words));
}

/** @type {(text: string) => string} */
export function withoutMarks(text) {
  return hasMarks(text) ? text.replaceAll(MARK, "") : text;
}

/** @type {(text: string) => boolean} */
function hasMarks(text) {
  return text.includes(MARK);
}

/** @type {(text: string) => string[]} Its seen and unseen parts by turns, starting with a seen one. */
export function partsOf(text) {
  const pieces = text.split(MARK);
  const parts = [pieces[0]];
  for (let at = 1; at < pieces.length; at += 2) {
    const continues = at > 1 && !parts[parts.length - 1].trim();
    const before = continues ? parts.splice(-2).join("") : "";
    parts.push(before + pieces[at], pieces[at + 1] ?? "");
  }
  return parts;
}

/**
 * Moves an item's marks from its name and value to `parts`. The name then stays the same when the
 * text comes into sight, and so does the ref.
 * @param {Item} item
 */
export function takeMarks(item) {
  const { name, value = "" } = item;
  if (!hasMarks(name) && !hasMarks(value)) return;
  item.parts = { name: partsOf(name), value: partsOf(value) };
  item.name = withoutMarks(name);
  item.value = withoutMarks(value);
}

/** @type {(item: Item) => Item[]} Gives each seen and each unseen part of a text a line of its own. */
export function splitAtMarks(item) {
  if (item.role !== "text" || !hasMarks(item.name)) return [item];
  const lines = /** @type {Item[]} */ ([]);
  partsOf(item.name).forEach((part, index, parts) => {
    const words = part.trim();
    if (!words) return;
    const name = index % 2 === 1 ? markUnseen(words) : words;
    const spaced = /\s/.test(part[0] + parts[index - 1]?.slice(-1));
    const place = lines.length > 0 ? { joins: true, spaced, bullet: false } : {};
    lines.push({ ...item, name, ...place });
  });
  return lines;
}
