// Draws the page's dialogs and HTTP login prompts, which the video does not show.

import { byId, onSubmit } from "../dom.js";
import { returnFocusToPage } from "./keyboard.js";

/** @import { Connection } from "./connection.js" */

/** @type {(connection: Connection) => (state: ViewerState) => void} */
export function showDialogs(connection) {
  const box = byId("dialog");
  const answer = byId("dialog-answer", HTMLInputElement);
  let shownDialog = "";
  let hadControl = false;

  /** @param {boolean} accept */
  function reply(accept) {
    connection.perform("dialog", { accept, text: answer.value });
    returnFocusToPage();
  }
  onSubmit("dialog-form", () => reply(true));
  byId("dialog-cancel").onclick = () => reply(false);
  box.addEventListener("keydown", ({ key }) => key === "Escape" && reply(false));
  // The second click of a double click must not answer the page's next dialog.
  byId("dialog-buttons").addEventListener("click", ignoreRepeatedClick, true);

  return ({ view, hasControl }) => {
    const dialog = view?.dialog;
    const identity = JSON.stringify([view?.current, dialog]);
    const isNew = identity !== shownDialog;
    const gainsControl = hasControl && !hadControl;
    shownDialog = identity;
    hadControl = hasControl;
    box.hidden = !dialog;
    if (!dialog) return;
    const host = URL.parse(dialog.origin)?.host;
    const isLeaving = dialog.kind === "beforeunload";
    byId("dialog-title").textContent = isLeaving ? "Leave this page?" : `${host || "A page"} says`;
    byId("dialog-message").textContent = isLeaving ? "Changes may not be saved." : dialog.message;
    byId("dialog-ok").textContent = isLeaving ? "Leave" : "OK";
    if (isNew) answer.value = dialog.default_value;
    answer.disabled = !hasControl;
    answer.hidden = dialog.kind !== "prompt";
    byId("dialog-cancel").hidden = dialog.kind === "alert";
    byId("dialog-buttons").hidden = !hasControl;
    if (hasControl && (isNew || gainsControl)) (answer.hidden ? byId("dialog-ok") : answer).focus();
  };
}

/** @type {(connection: Connection) => (state: ViewerState) => void} */
export function showLogins(connection) {
  const box = byId("login");
  const username = byId("login-username", HTMLInputElement);
  const password = byId("login-password", HTMLInputElement);
  /** @type {PageView["login"]} */
  let shown = null;

  function cancel() {
    connection.perform("cancel_login");
    returnFocusToPage();
  }
  onSubmit("login-form", () => {
    const credentials = {
      origin: shown?.origin,
      username: username.value,
      password: password.value,
    };
    connection.perform("login", { credentials });
    returnFocusToPage();
  });
  byId("login-cancel").onclick = cancel;
  box.addEventListener("keydown", ({ key }) => key === "Escape" && cancel());

  return ({ view, hasControl }) => {
    const login = view?.login ?? null;
    const wasHidden = box.hidden;
    const isNew = JSON.stringify(login) !== JSON.stringify(shown);
    box.hidden = !login || !hasControl;
    shown = login;
    if (isNew) password.value = "";
    if (!login) return;
    if (isNew && login.refusals === 0) username.value = "";
    byId("login-origin").textContent = login.origin;
    byId("login-insecure").hidden = login.origin.startsWith("https:");
    byId("login-refused").hidden = login.refusals === 0;
    if (isNew || wasHidden) (username.value ? password : username).focus();
  };
}

/** @param {MouseEvent} event */
function ignoreRepeatedClick(event) {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}
