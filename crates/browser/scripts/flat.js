// Puts several items on one line: plain text, the cells of a row, and the options of a list.

import { tidy } from "./dom.js";
import { withoutMarks } from "./marks.js";
import { REGIONS } from "./roles.js";

/** @import { Item } from "./tree.js" */

const MAX_OPTIONS = 500;

/**
 * A bar that stands alone would read as the end of a cell or an option, so it is broken.
 * @type {(text: string) => string}
 */
export function withoutBars(text) {
  // A control character beside the bar may be a mark, and the host removes invisible characters.
  return text.replace(/(?<![^\s\p{Cc}\p{DI}])\|(?![^\s\p{Cc}\p{DI}])/gu, "¦");
}

/** @type {(select: HTMLSelectElement) => Item[]} */
export function optionsOf(select) {
  const labels = [...select.options]
    .filter((option) => !option.hidden)
    .map((option) => withoutBars(tidy(option.label)));
  const rest = labels.length > MAX_OPTIONS ? [`and ${labels.length - MAX_OPTIONS} more`] : [];
  const name = [...labels.slice(0, MAX_OPTIONS), ...rest].join(" | ");
  return labels.length > 0 ? [{ role: "options", name, element: select, children: [] }] : [];
}

/**
 * @param {Item[]} items
 * @returns {string | undefined} Their text on one line, if none of them needs a line of its own.
 */
export function plainText(items) {
  let text = "";
  for (const item of items) {
    const needsLine = item.operable || REGIONS.has(item.role) || item.role === "unread";
    const inner = needsLine ? undefined : plainText(item.children);
    if (inner === undefined) return undefined;
    const words = [item.name, inner].filter(Boolean).join(" ");
    const part = item.role === "deletion" ? `~~${words}~~` : words;
    if (!part) continue;
    if (
      item.role === "img" &&
      items.some((other) => other.role !== "img" && other.name.includes(part))
    )
      continue;
    const isApart =
      item.spaced || !item.joins || item.role === "img" || /^\d/.test(withoutMarks(part));
    text += text && isApart ? ` ${part}` : part;
  }
  return text;
}

/** @type {(items: Item[]) => string | undefined} */
function cellText(items) {
  const text = items.some(({ hasRef }) => hasRef) ? undefined : plainText(items);
  return text && withoutBars(text);
}

/** @type {(item: Item) => string | undefined} */
export function rowText({ children }) {
  const texts = children.map((cell) => cellText([cell]));
  return texts.includes(undefined) ? undefined : texts.join(" | ");
}

/**
 * A row's cells are joined with bars, on one line where they hold only text.
 * @type {(item: Item) => Item[]}
 */
export function row(item) {
  const cells = item.children.map((cell) =>
    cell.role === "cell" && !cell.operable ? cell.children : [cell],
  );
  const texts = cells.map(cellText);
  if (texts.every((text) => text !== undefined)) {
    return texts.some(Boolean)
      ? [Object.assign(item, { name: texts.join(" | "), children: [] })]
      : [];
  }
  item.children = [];
  cells.forEach((cell, index) => {
    const text = texts[index];
    const last = item.children.at(-1);
    if (text === undefined) item.children.push(...cell);
    else if (last?.role === "cell" && !last.operable) last.name += ` | ${text}`;
    else item.children.push({ role: "cell", name: text, element: item.element, children: [] });
  });
  // Empty cells keep later ones in their columns, so only those at the end are left out.
  const last = item.children.at(-1);
  if (last?.role === "cell" && !last.operable && !/[^ |]/.test(last.name)) item.children.pop();
  return [item];
}
