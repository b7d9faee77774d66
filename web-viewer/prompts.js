// What the video cannot show: the page's dialogs, drop-down lists and file choosers.

import { byId, make, onSubmit, toast } from "./dom.js";

/** @typedef {import("./connection.js").Connection} Connection */

/** A longer list gets a search field. */
const SHORT_LIST = 12;

/** @param {Connection} connection */
export function showDialogs(connection) {
  const [box, answer] = [byId("dialog"), byId("dialog-answer", HTMLInputElement)];
  let shown = "";

  /** @param {boolean} accept */
  function reply(accept) {
    connection.perform("dialog", { accept, text: answer.value });
    byId("keys").focus();
  }
  onSubmit("dialog", () => reply(true));
  byId("dialog-cancel").onclick = () => reply(false);
  box.addEventListener("keydown", ({ key }) => key === "Escape" && reply(false));

  /**
   * @param {PageView | undefined} view
   * @param {boolean} hasControl
   */
  return (view, hasControl) => {
    const dialog = view?.dialog;
    const now = JSON.stringify([dialog, hasControl]);
    if (now === shown) return;
    shown = now;
    box.hidden = !dialog;
    if (!dialog) return;
    const host = URL.parse(view.tabs.find(({ id }) => id === view.current)?.url ?? "")?.host;
    const isLeaving = dialog.kind === "beforeunload";
    byId("dialog-title").textContent = isLeaving
      ? "Leave this page?"
      : `${host || "The page"} says`;
    byId("dialog-message").textContent = isLeaving ? "Changes may not be saved." : dialog.message;
    Object.assign(answer, { value: dialog.default_value, disabled: !hasControl });
    answer.hidden = dialog.kind !== "prompt";
    byId("dialog-cancel").hidden = dialog.kind === "alert";
    byId("dialog-buttons").hidden = !hasControl;
    if (hasControl) (answer.hidden ? byId("dialog-ok") : answer).focus();
  };
}

/** @param {Connection} connection */
export function showLists(connection) {
  const [box, list] = [byId("select", HTMLDialogElement), byId("select-options")];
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
    const { left, top } = byId("keys").getBoundingClientRect();
    box.style.left = `${Math.max(8, Math.min(left - 24, innerWidth - box.offsetWidth - 8))}px`;
    box.style.top = `${Math.max(8, Math.min(top + 14, innerHeight - box.offsetHeight - 8))}px`;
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
export function showFileChoosers(connection) {
  const [box, input] = [
    byId("chooser", HTMLDialogElement),
    byId("chooser-files", HTMLInputElement),
  ];
  const status = byId("chooser-status");

  connection.on("file_chooser", ({ multiple }) => {
    Object.assign(input, { multiple, value: "" });
    byId("chooser-title").textContent = `The page asks for ${multiple ? "files" : "a file"}`;
    status.textContent = "What you choose is copied into the session, where its agent can read it.";
    if (!box.open) box.showModal();
  });
  input.onchange = async () => {
    const files = [...(input.files ?? [])];
    try {
      for (const file of files) {
        status.textContent = `Uploading ${file.name}…`;
        await connection.upload(file);
      }
      if (box.open) connection.send("files", { names: files.map(({ name }) => name) });
    } catch (error) {
      toast(`The upload failed: ${error instanceof Error ? error.message : error}`);
    }
    box.close();
  };
  byId("chooser-cancel").onclick = () => box.close();
  connection.on("room", ({ control }) => control === "you" || box.close());
}
