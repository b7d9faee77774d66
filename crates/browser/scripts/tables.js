// Repeats a cell in each column and row that it spans, so that every value is under its heading.

import { attribute, parentOf } from "./dom.js";

/** @import { Item } from "./tree.js" */

/** HTML allows no wider cell. */
const MAX_COLUMN_SPAN = 1000;

/** The cells of one table that reach into later rows. */
export class TableSpans {
  /** @type {({cell: Item, rowsLeft: number} | undefined)[]} */
  #byColumn = [];
  #widest = 0;
  /** @type {Element | null} */
  #section = null;

  /** @param {Item} row A row, whose children get one cell for each column. */
  fill(row) {
    // No cell reaches out of its `thead` or `tbody`.
    if (parentOf(row.element) !== this.#section) this.#byColumn = [];
    this.#section = parentOf(row.element);

    const cells = /** @type {Item[]} */ ([]);
    for (const cell of row.children) {
      this.#carryDown(cells, row.element);
      const rows = spanOf(cell, "rowspan");
      const count = this.#columnsOf(cell, row, cells);
      for (let column = 0; column < count; column++) {
        if (rows > 1) this.#byColumn[cells.length] = { cell, rowsLeft: rows - 1 };
        cells.push(column === 0 ? cell : copyOf(cell, row.element));
      }
    }
    while (this.#byColumn.slice(cells.length).some(Boolean)) {
      if (!this.#byColumn[cells.length]) cells.push(textCell("", row.element));
      this.#carryDown(cells, row.element);
    }
    this.#widest = Math.max(this.#widest, cells.length);
    row.children = cells;
  }

  /** @type {(cells: Item[], row: Element) => void} */
  #carryDown(cells, row) {
    for (let span; (span = this.#byColumn[cells.length]);) {
      if (--span.rowsLeft === 0) this.#byColumn[cells.length] = undefined;
      cells.push(copyOf(span.cell, row));
    }
  }

  /** @type {(cell: Item, row: Item, before: Item[]) => number} */
  #columnsOf(cell, row, before) {
    const stated = Math.min(spanOf(cell, "colspan"), MAX_COLUMN_SPAN);
    if (stated === 1 || cell !== row.children.at(-1)) return stated;
    // A cell that has its row to itself is a caption, and pages give it any large span.
    if (before.length === 0 && !this.#byColumn.some(Boolean)) return 1;
    return this.#widest ? Math.max(Math.min(stated, this.#widest - before.length), 1) : stated;
  }
}

/** @type {(cell: Item, name: "colspan" | "rowspan") => number} */
function spanOf({ role, element }, name) {
  if (role !== "cell") return 1;
  const span = parseInt(attribute(element, name) ?? attribute(element, `aria-${name}`) ?? "1");
  if (span === 0 && name === "rowspan") return Infinity;
  return span > 1 ? span : 1;
}

/** @type {(cell: Item, row: Element) => Item} A cell's words, without its controls. */
function copyOf(cell, row) {
  return textCell(wordsOf(cell), row);
}

/** @type {(item: Item) => string} */
function wordsOf({ role, name, children }) {
  if (role === "options" || role === "unread") return "";
  return [name, ...children.map(wordsOf)].filter(Boolean).join(" ");
}

/** @type {(name: string, element: Element) => Item} */
function textCell(name, element) {
  const children = name ? [{ role: "text", name, element, children: [] }] : [];
  return { role: "cell", name: "", element, children };
}
