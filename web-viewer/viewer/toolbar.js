// The remote browser's tabs, address bar and buttons.

import { byId, icon, make, onSubmit } from "../dom.js";
import { returnFocusToPage } from "./keyboard.js";

/** @type {(connection: import("./connection.js").Connection) => (state: ViewerState) => void} */
export function showToolbar(connection) {
  const strip = byId("tabs");
  const address = byId("address", HTMLInputElement);
  const button = (/** @type {string} */ id) => byId(id, HTMLButtonElement);
  let url = "";
  let shownTabs = "";
  let isLoading = false;

  button("back").onclick = () => connection.perform("back");
  button("forward").onclick = () => connection.perform("forward");
  button("reload").onclick = () => connection.perform(isLoading ? "stop" : "reload");
  button("keyboard").onclick = () => byId("keys").focus();
  button("new-tab").onclick = () => {
    connection.perform("new_tab");
    address.focus();
    address.value = "";
  };
  address.onfocus = () => address.select();
  address.onblur = () => (address.value = url);
  onSubmit("toolbar", () => {
    if (address.readOnly || !address.value.trim()) return;
    connection.perform("navigate", { url: address.value });
    address.blur();
    returnFocusToPage();
  });

  /**
   * @param {PageView["tabs"][number]} tab
   * @param {PageView} view
   * @param {boolean} hasControl
   */
  function tab({ id, title, url, has_dialog }, view, hasControl) {
    const name = url === "about:blank" ? "New tab" : title || url;
    const isCurrent = id === view.current;
    const select = () => connection.perform("select_tab", { id });
    const close = (/** @type {MouseEvent} */ { detail: clickCount }) => {
      if (clickCount < 2) connection.perform("close_tab", { id });
    };
    const state = { disabled: !hasControl, ariaCurrent: isCurrent ? "page" : null };
    const closing = { className: "plain", onclick: close, ariaLabel: `Close ${name}` };
    return make(
      "li",
      { className: isCurrent ? "current" : "" },
      make(
        "button",
        { id: `tab-${id}`, title: name, onclick: select, ...state },
        has_dialog && !isCurrent && make("span", { role: "img", ariaLabel: "Has a dialog" }, "● "),
        make("bdi", {}, name),
      ),
      hasControl && view.tabs.length > 1 && make("button", closing, icon("close")),
    );
  }

  return ({ view, hasControl }) => {
    button("back").disabled = !hasControl || !view?.can_go_back;
    button("forward").disabled = !hasControl || !view?.can_go_forward;
    button("reload").disabled = address.readOnly = !hasControl;
    button("new-tab").hidden = button("keyboard").hidden = !hasControl;
    if (!view) return;

    isLoading = view.is_loading;
    byId("toolbar").classList.toggle("loading", isLoading);
    button("reload").replaceChildren(icon(isLoading ? "close" : "reload"));
    button("reload").ariaLabel = isLoading ? "Stop" : "Reload";
    const current = view.tabs.find(({ id }) => id === view.current);
    url = current?.url.replace(/^about:blank$/, "") ?? "";
    byId("site").textContent = URL.parse(url)?.host || "Tabs";
    if (document.activeElement !== address || address.readOnly) address.value = url;

    const tabs = JSON.stringify([view.tabs, view.current, hasControl]);
    if (tabs === shownTabs) return;
    shownTabs = tabs;
    const focused = strip.contains(document.activeElement) && document.activeElement?.id;
    strip.replaceChildren(...view.tabs.map((one) => tab(one, view, hasControl)));
    if (focused) document.getElementById(focused)?.focus();
    const shown = strip.querySelector(".current");
    if (shown instanceof HTMLElement) strip.scrollLeft = shown.offsetLeft - strip.offsetLeft - 40;
  };
}
