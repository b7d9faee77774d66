// Makes seeded pages that nest frames, shadow roots, listeners and tables.
//
// Every word is unique. A control logs "hit" and its word when it gets a real click, and some
// controls then change the page.

/** Runs in each document. Listeners are added by script, where markup does not show them. */
function wire(root) {
  for (const host of root.querySelectorAll("[data-shadow]")) {
    const shadow = host.attachShadow({ mode: host.dataset.shadow });
    shadow.append(host.firstElementChild.content);
    wire(shadow);
  }
  for (const control of root.querySelectorAll("[data-word]")) {
    control.addEventListener("click", (event) => {
      if (control.href) event.preventDefault();
      if (event.seen) return;
      event.seen = true;
      console.log(`hit ${control.dataset.word}`);
      const list = control.closest(".list");
      if (!list) return;
      const rows = [...list.children];
      if (control.name === "drop") control.closest(".row").remove();
      if (control.name === "turn") list.append(...rows.reverse());
      // The list is rendered again, as by a framework without keys.
      list.replaceChildren(...[...list.children].map((row) => row.cloneNode(true)));
      wire(list);
    });
  }
}

export class PageGenerator {
  #words = 0;
  #seed;
  #site;

  constructor(site, seed) {
    this.#site = site;
    this.#seed = seed;
  }

  /** Returns the URL of a new page. */
  page(depth = 3, host = undefined) {
    const style = "<style>td, th { width: 70px; padding: 0; text-align: left }</style>";
    const script = `<script>${wire}; wire(document)</script>`;
    return this.#site.page(style + this.#blocks(depth) + script, host);
  }

  #below(limit) {
    this.#seed = (Math.imul(this.#seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#seed / 2 ** 32) * limit);
  }

  #pick(...choices) {
    return choices[this.#below(choices.length)];
  }

  #times(count, make) {
    return Array.from({ length: count }, make).join("");
  }

  #word(kind) {
    return `${kind}${++this.#words}z`;
  }

  #blocks(depth) {
    return this.#times(2 + this.#below(2), () => this.#block(depth));
  }

  #block(depth) {
    const leaves = [
      () => `<p>${this.#word("text")} <b>${this.#word("text")}</b> ${this.#control()}</p>`,
      () => `<p hidden>${this.#word("hidden")}</p>${this.#control()}`,
      () => this.#table(),
      () => this.#list(),
    ];
    const nests = [
      () => `<iframe src="${this.page(depth - 1)}" width="600" height="200"></iframe>`,
      () => `<iframe src="${this.page(depth - 1, `s${depth}.localhost`)}" width="600"></iframe>`,
      () => {
        const slotted = `<span>${this.#word("text")}</span>`;
        const shadow = `<template>${this.#blocks(depth - 1)}<slot></slot></template>`;
        return `<div data-shadow="${this.#pick("open", "closed")}">${shadow}${slotted}</div>`;
      },
      () => `<div style="max-height: 150px; overflow: auto">${this.#blocks(depth - 1)}</div>`,
    ];
    return this.#pick(...(depth > 0 && this.#below(5) < 3 ? nests : leaves))();
  }

  #control() {
    const word = this.#word("control");
    return this.#pick(
      `<button data-word="${word}">${word}</button>`,
      `<a data-word="${word}" href="/${word}">${word}</a>`,
      `<span data-word="${word}">${word}</span>`,
      `<label><input type="checkbox" data-word="${word}">${word}</label>`,
    );
  }

  #list() {
    const row = () => {
      const word = this.#word("control");
      const button = `<button name="${this.#pick("drop", "turn", "keep")}" data-word="${word}">`;
      return `<div class="row"><span>${this.#word("text")}</span> ${button}${word}</button></div>`;
    };
    return `<div class="list">${this.#times(2 + this.#below(2), row)}</div>`;
  }

  #table() {
    const columns = 3;
    const rows = 3;
    const isCovered = Array.from({ length: rows + 1 }, () => []);
    const row = (_, top) => {
      let cells = "";
      for (let left = 0; left < columns; left++) {
        if (isCovered[top][left]) continue;
        const across = left === 1 && !isCovered[top][2] ? this.#pick(1, 1, 2) : 1;
        const down = top + 1 < rows && left < 2 && across === 1 ? this.#pick(1, 2) : 1;
        isCovered[top + 1][left] = down > 1;
        cells += `<td colspan="${across}" rowspan="${down}" align="left">${this.#word("cell")}`;
        left += across - 1;
      }
      return `<tr>${cells}`;
    };
    const headings = this.#times(columns, () => `<th align="left">${this.#word("heading")}`);
    return `<table><tr>${headings}${this.#times(rows, row)}</table>`;
  }
}
