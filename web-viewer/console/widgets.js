// The parts that several views are built from.

import { copyText, icon, make, toast } from "../dom.js";
import { explain } from "./api.js";

/** A table shows this many rows of a long list at first, and adds as many on request. */
const ROWS_AT_ONCE = 100;

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * A button that ignores clicks while its work is under way, and reports a failure.
 *
 * @param {string} label
 * @param {() => unknown} work
 * @param {Partial<HTMLButtonElement> & { icon?: import("../dom.js").Icon }} [options]
 */
export function button(label, work, { icon: shape, ...properties } = {}) {
  const element = make("button", { type: "button", ...properties }, shape && icon(shape), label);
  element.onclick = async () => {
    // A button that is really disabled would lose the keyboard's focus.
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    try {
      await work();
    } catch (error) {
      toast(explain(error));
    }
    element.ariaDisabled = null;
  };
  return element;
}

/**
 * @param {string} text
 * @param {string} what
 */
export async function copy(text, what) {
  const isCopied = await copyText(text);
  toast(isCopied ? `${what} is on the clipboard.` : "This browser did not allow copying.");
}

/**
 * @param {string} title
 * @param {Child[]} tools
 */
export const pageHeading = (title, ...tools) =>
  make("div", { className: "heading" }, make("h1", {}, make("bdi", {}, title)), ...tools);

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child[]} tools
 */
export function section(title, content, ...tools) {
  const heading = make("div", { className: "heading" }, make("h2", {}, title), ...tools);
  return make("section", { ariaLabel: title }, heading, content);
}

/**
 * @param {string} tone
 * @param {string} words
 */
export const pill = (tone, words) => make("span", { className: `pill ${tone}` }, words);

/** @param {string} text */
export const emptyNote = (text) => make("p", { className: "empty" }, text);

/** @param {unknown} error */
export const problemNote = (error) =>
  make("p", { className: "notice bad", role: "alert" }, explain(error));

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => make("label", {}, make("span", {}, label), control);

/**
 * @param {string} name
 * @param {Partial<HTMLInputElement>} [properties]
 */
export function input(name, properties) {
  const defaults = { type: "text", autocapitalize: "off", spellcheck: false };
  return make("input", { name, autocomplete: "off", ...defaults, ...properties });
}

/**
 * @param {string} name
 * @param {[value: string, label: string][]} options
 */
export const select = (name, options) =>
  make("select", { name }, ...options.map(([value, label]) => new Option(label, value)));

/**
 * Names with their values. A name without a value is left out.
 *
 * @param {[name: string, value: Child][]} entries
 */
export function factList(entries) {
  const rows = entries
    .filter(([, value]) => value || value === "")
    .map(([name, value]) =>
      make("div", {}, make("dt", { dir: "auto" }, name), make("dd", { dir: "auto" }, value)),
    );
  return make("dl", { className: "card facts" }, ...rows);
}

/**
 * @template Item
 * @param {string} label
 * @param {Record<string, (item: Item) => Child>} columns each one's cell, by its heading
 * @param {Item[]} items
 */
export function table(label, columns, items) {
  const headings = Object.keys(columns).map((name) => make("th", { scope: "col" }, name));
  const body = make("tbody", {});
  /** @param {Item} item */
  const row = (item) => {
    const cells = Object.entries(columns).map(([name, content]) => {
      const cell = make("td", {}, content(item));
      // A phone shows no row of headings, so each cell names its own column there.
      cell.dataset.label = name;
      return cell;
    });
    return make("tr", {}, ...cells);
  };
  const addRows = () => {
    body.append(...items.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(row));
    more.textContent = `Show more (${(items.length - body.rows.length).toLocaleString()} left)`;
    more.hidden = body.rows.length === items.length;
  };
  const more = button("", addRows, { className: "more" });
  addRows();
  const head = make("thead", {}, make("tr", {}, ...headings));
  return make("div", { className: "card" }, make("table", { ariaLabel: label }, head, body), more);
}

/**
 * Replaces an element's content. If one of its buttons has the focus, the new button in that place
 * gets it, as when Pause becomes Resume.
 *
 * @param {HTMLElement} element
 * @param {Node[]} children
 */
export function replaceButtons(element, children) {
  const buttons = () => [...element.querySelectorAll("button")];
  const place = buttons().findIndex((one) => one === document.activeElement);
  element.replaceChildren(...children);
  buttons()[place]?.focus({ preventScroll: true });
}

/** A part of a view that is loaded from the server, and shows why if that fails. */
export class Loaded {
  element = make("div", { className: "stack" }, emptyNote("Loading…"));
  #turn = 0;
  #shown = "";

  /**
   * Of loads that overlap, only the latest is shown. One that has the same data as the last changes
   * nothing, so that it does not disturb a selection or the focus.
   *
   * @template Data
   * @param {() => Promise<Data>} read
   * @param {(data: Data) => Child | Child[]} render
   */
  async load(read, render) {
    const turn = ++this.#turn;
    this.element.ariaBusy = "true";
    try {
      const data = await read();
      if (turn === this.#turn && JSON.stringify(data) !== this.#shown) {
        this.#replace([render(data)].flat());
        this.#shown = JSON.stringify(data);
      }
    } catch (error) {
      if (turn === this.#turn) {
        this.#replace([problemNote(error), button("Try again", () => this.load(read, render))]);
        this.#shown = "";
      }
    }
    if (turn === this.#turn) this.element.ariaBusy = null;
  }

  /** @param {Child[]} children */
  #replace(children) {
    const focused = this.element.querySelector("a:focus")?.getAttribute("href");
    this.element.replaceChildren(...children.flatMap((child) => child || []));
    const links = [...this.element.querySelectorAll("a")];
    links.find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
}

/**
 * @template Item
 * @typedef {object} Row
 * @property {HTMLElement} element
 * @property {(item: Item) => void} update
 * @property {() => void} dispose
 */

/**
 * A list whose rows stay while their items do, and so keep the focus.
 *
 * @template {{ id: string }} Item
 */
export class KeyedList {
  /** @type {Map<string, Row<Item>>} */
  #rows = new Map();
  #createRow;

  /**
   * @param {HTMLElement} element
   * @param {(item: Item) => Row<Item>} createRow
   */
  constructor(element, createRow) {
    this.element = element;
    this.#createRow = createRow;
  }

  /** @param {Item[]} items */
  show(items) {
    const ids = new Set(items.map(({ id }) => id));
    for (const [id, row] of this.#rows) {
      if (ids.has(id)) continue;
      row.dispose();
      row.element.remove();
      this.#rows.delete(id);
    }
    items.forEach((item, index) => {
      const row = this.#rows.get(item.id) ?? this.#createRow(item);
      this.#rows.set(item.id, row);
      const there = this.element.children[index];
      if (there !== row.element) this.element.insertBefore(row.element, there);
      row.update(item);
    });
  }
}
