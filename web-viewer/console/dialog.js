// Dialogs. Each is part of the view, and so goes when the person leaves that or signs out.

import { byId, make, toast } from "../dom.js";
import { explain } from "./api.js";
import { button } from "./widgets.js";

/**
 * @typedef {object} DialogOptions
 * @property {string} title
 * @property {import("./widgets.js").Child[]} content
 * @property {string} submitLabel
 * @property {boolean} [isDestructive]
 * @property {(values: FormData) => unknown} [submit] A dialog without it only informs.
 */

/**
 * Shows a form. It closes once `submit` has succeeded, and otherwise shows why that has failed.
 *
 * @param {DialogOptions} options
 */
export function showDialog({ title, content, submitLabel, isDestructive, submit }) {
  const dialog = make("dialog", { className: "card", ariaLabel: title });
  const problem = make("p", { className: "problem", role: "alert" });
  const className = isDestructive ? "danger" : "primary";
  const confirm = make("button", { type: "submit", className }, submitLabel);
  const cancel = submit && button("Cancel", () => dialog.close());
  const buttons = make("div", { className: "buttons" }, cancel, confirm);
  const form = make("form", {}, ...content, problem, buttons);
  dialog.append(make("h2", {}, title), form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    confirm.ariaDisabled = "true";
    problem.textContent = "";
    // A request that has been sent, or waits for a rate limit, cannot be taken back.
    cancel?.replaceChildren("Close");
    try {
      await submit?.(new FormData(form));
      dialog.close();
    } catch (error) {
      if (dialog.open && dialog.isConnected) problem.textContent = explain(error);
      else toast(`“${submitLabel}” failed. ${explain(error)}`);
    }
    cancel?.replaceChildren("Cancel");
    confirm.ariaDisabled = null;
  };
  dialog.onclose = () => dialog.remove();
  byId("view").append(dialog);
  dialog.showModal();
}

/**
 * A form's text field, without the spaces around it.
 *
 * @param {FormData} values
 * @param {string} name
 */
export const textOf = (values, name) => `${values.get(name) ?? ""}`.trim();
