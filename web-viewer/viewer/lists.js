// Draws the page's drop-down lists, pickers and suggestions, which the video does not show.

import { byId, make, onSubmit } from "../dom.js";

/** @import { Connection } from "./connection.js" */

/** A longer list gets a search field. */
const SHORT_LIST = 12;

/** @type {Record<string, string>} The title of the picker for each type of input. */
const PICKER_TITLES = {
  color: "Choose a colour",
  date: "Choose a date",
  "datetime-local": "Choose a date and a time",
  month: "Choose a month",
  time: "Choose a time",
  week: "Choose a week",
};

/** @param {Connection} connection */
export function showLists(connection) {
  const box = byId("select", HTMLDialogElement);
  const list = byId("select-options");
  const search = byId("select-search", HTMLInputElement);
  /** @type {HTMLButtonElement[]} */
  let buttons = [];
  const usable = () => buttons.filter((button) => !button.hidden && !button.disabled);

  /**
   * @param {Choice} choice
   * @param {number} index
   */
  function option({ label, disabled, selected }, index) {
    const onclick = () => {
      connection.perform("choose", { index });
      box.close();
    };
    const properties = { disabled, onclick, role: "option", ariaSelected: `${selected}` };
    return make("button", { type: "button", ...properties }, make("bdi", {}, label || " "));
  }

  connection.on("select", ({ options, left_out }) => {
    buttons = options.map(option);
    list.replaceChildren(
      ...options.flatMap(({ group }, index) => {
        const isNewGroup = group && group !== options[index - 1]?.group;
        return isNewGroup ? [make("p", {}, group), buttons[index]] : buttons[index];
      }),
    );
    if (left_out) list.append(make("p", {}, `${left_out} more are not shown`));
    Object.assign(search, { value: "", hidden: options.length <= SHORT_LIST });
    if (!box.open) box.showModal();
    placeAtPointer(box);
    (buttons[options.findIndex(({ selected }) => selected)] ?? usable()[0])?.focus();
  });

  search.oninput = () => {
    const words = search.value.toLocaleLowerCase();
    for (const button of buttons)
      button.hidden = !button.textContent.toLocaleLowerCase().includes(words);
  };
  box.addEventListener("keydown", (event) => {
    const all = usable();
    const at = all.findIndex((button) => button === document.activeElement);
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      all[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
    } else if (event.key === "Enter" && at < 0) {
      event.preventDefault();
      all[0]?.click();
    } else if (/^\S$/u.test(event.key)) {
      const starts = (/** @type {HTMLElement} */ button) =>
        button.textContent.toLocaleLowerCase().startsWith(event.key.toLocaleLowerCase());
      (search.hidden ? (all.slice(at + 1).find(starts) ?? all.find(starts)) : search)?.focus();
    }
  });
  box.addEventListener("pointerdown", ({ target }) => target === box && box.close());
  connection.on("room", ({ control }) => control === "you" || box.close());
}

/** @param {Connection} connection */
export function showPickers(connection) {
  const box = byId("picker", HTMLDialogElement);
  const input = byId("picker-value", HTMLInputElement);

  /** @param {string} value */
  function pick(value) {
    connection.perform("pick", { value });
    box.close();
  }

  connection.on("picker", ({ kind, value, min, max, step }) => {
    if (!Object.hasOwn(PICKER_TITLES, kind)) return;
    byId("picker-title").textContent = PICKER_TITLES[kind];
    input.value = "";
    Object.assign(input, { type: kind, min, max, step, value });
    byId("picker-clear").hidden = kind === "color";
    if (!box.open) box.showModal();
  });
  onSubmit("picker-form", () => pick(input.value));
  byId("picker-clear").onclick = () => pick("");
  byId("picker-cancel").onclick = () => box.close();
  connection.on("room", ({ control }) => control === "you" || box.close());
}

/**
 * The person goes on typing into the page while this list is open, so it never takes the focus.
 * @param {Connection} connection
 */
export function showSuggestions(connection) {
  const list = byId("suggestions");
  const keys = byId("keys");
  /** @type {HTMLElement[]} */
  let options = [];
  let highlighted = -1;

  /** @param {number} index */
  function highlight(index) {
    highlighted = index;
    options.forEach((option, at) => (option.ariaSelected = `${at === index}`));
    options[index]?.scrollIntoView({ block: "nearest" });
    keys.ariaActiveDescendantElement = options[index] ?? null;
  }

  /** @param {boolean} isOpen */
  function toggle(isOpen) {
    list.togglePopover(isOpen);
    highlight(-1);
    if (isOpen) placeAtPointer(list);
  }

  /** @param {PageField["suggestions"][number]} suggestion */
  function option({ value, label }) {
    const onclick = () => {
      connection.perform("pick", { value });
      toggle(false);
    };
    const remark = label && label !== value && make("small", {}, make("bdi", {}, label));
    const properties = { role: "option", tabIndex: -1, onclick };
    return make("button", { type: "button", ...properties }, make("bdi", {}, value), remark);
  }

  /** @param {PageField["suggestions"]} suggestions */
  function show(suggestions) {
    options = suggestions.map(option);
    list.replaceChildren(...options);
    toggle(options.length > 0);
  }

  keys.addEventListener("keydown", (event) => {
    if (options.length === 0 || event.isComposing) return;
    const isOpen = list.matches(":popover-open");
    if (event.key === "ArrowDown" && !isOpen) toggle(true);
    else if (!isOpen) return;
    else if (event.key === "ArrowDown") highlight(Math.min(highlighted + 1, options.length - 1));
    else if (event.key === "ArrowUp") highlight(Math.max(highlighted - 1, -1));
    else if (event.key === "Enter" && highlighted >= 0) options[highlighted].click();
    else if (event.key === "Escape" && !event.shiftKey) toggle(false);
    else {
      if (event.key === "Enter") toggle(false);
      return;
    }
    event.preventDefault();
    event.stopImmediatePropagation();
  });
  keys.addEventListener("blur", () => toggle(false));
  list.addEventListener("mousedown", (event) => event.preventDefault());
  connection.on("field", ({ field }) => show(field?.suggestions ?? []));
  connection.on("room", ({ control }) => control === "you" || show([]));
}

/** @param {HTMLElement} box This goes below the last click, or above it where there is no room. */
function placeAtPointer(box) {
  const { left, top } = byId("keys").getBoundingClientRect();
  const fitsBelow = top + 20 + box.offsetHeight < innerHeight;
  const wantedTop = fitsBelow ? top + 20 : top - 20 - box.offsetHeight;
  box.style.left = `${Math.max(8, Math.min(left - 24, innerWidth - box.offsetWidth - 8))}px`;
  box.style.top = `${Math.max(8, wantedTop)}px`;
}
