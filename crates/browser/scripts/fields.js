// Performs the parts of filling in a form that no input event can do.

import { nextFrame } from "./aim.js";
import { focusedElement, is, isShown, lineage, tidy } from "./dom.js";
import { withoutBars } from "./flat.js";
import { isDisabled, labelledControl, markSecret } from "./roles.js";

/** @import { Problem } from "./aim.js" */

/** Inputs that have a picker and no text to type into. */
const PICKERS = /^(color|date|datetime-local|month|range|time|week)$/;

/**
 * @param {Element} element
 * @returns {Element} The field that a ref means: itself, its label's control, or the one inside it.
 */
export function fieldOf(element) {
  const fields = "input, textarea, select, [contenteditable]";
  if (is(element, fields)) return element;
  const inside = Element.prototype.querySelectorAll.call(element, fields);
  return labelledControl(element) ?? (inside.length === 1 ? inside[0] : element);
}

/** @type {(field: Element) => void} */
function announce(field) {
  field.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

/**
 * Focuses a field and selects its content, so that typing replaces it.
 * @param {Element} field
 * @param {{text: string, slowly: boolean}} typed
 * @returns {Promise<Problem | {invalid: string} | {isDone: boolean}>} `isDone` if nothing is left to
 *   type.
 */
export async function prepareTyping(field, { text, slowly }) {
  const isInput =
    field instanceof HTMLInputElement &&
    !/^(button|checkbox|file|image|radio|reset|submit)$/.test(field.type);
  const isEditor = field instanceof HTMLElement && field.isContentEditable;
  if (!isInput && !isEditor && !(field instanceof HTMLTextAreaElement)) {
    return { invalid: "takes no text; use click, check or select" };
  }
  if (isDisabled(field)) return { problem: "is disabled" };
  if (is(field, '[readonly], [aria-readonly="true"]')) return { problem: "is read-only" };
  if (isInput && !slowly && field.maxLength >= 0 && text.length > field.maxLength) {
    return {
      invalid: `takes at most ${field.maxLength} characters; type slowly to go on into the next field`,
    };
  }
  const hadFocus = focusedElement() === field;
  /** @type {HTMLElement} */ (field).focus();
  // Masks and wizards move the caret or the focus just after it arrives.
  if (!hadFocus) await nextFrame().then(() => new Promise((resolve) => setTimeout(resolve)));
  if (!lineage(focusedElement()).some((outer) => outer === field))
    return { problem: "does not take the focus" };

  if (isInput && (PICKERS.test(field.type) || field.type === "number")) {
    const trial = /** @type {HTMLInputElement} */ (field.cloneNode());
    trial.value = text;
    if (trial.value.toLowerCase() !== text.toLowerCase())
      return { invalid: `takes a ${field.type} value in HTML's format, within its range` };
    if (field.type !== "number") {
      field.value = text;
      announce(field);
      return { isDone: true };
    }
  }
  if (isInput || field instanceof HTMLTextAreaElement) field.select();
  else getSelection()?.selectAllChildren(field);
  return { isDone: false };
}

/**
 * Types over the selection, in this document and no other. The browser's own input goes wherever the
 * focus is by then, which a page around this one can take.
 * @param {Element} field
 * @param {{text: string, slowly: boolean}} typed
 * @returns {Promise<{invalid: string} | {}>}
 */
export async function insertSecret(field, { text, slowly }) {
  for (const [index, part] of (slowly ? [...text] : [text]).entries()) {
    if (index > 0) await nextFrame();
    const focused = focusedElement();
    const isThere = index > 0 || lineage(focused).some((outer) => outer === field);
    if (focused && isThere) markSecret(focused);
    if (!isThere || !document.execCommand("insertText", false, part))
      return { invalid: "lost the focus" };
  }
  return {};
}

/**
 * @param {Element} field
 * @param {string[]} wanted Labels, which are what a snapshot shows, or else values.
 * @returns {Problem | {invalid: string} | {isDone: boolean}}
 */
export function selectOptions(field, wanted) {
  if (!(field instanceof HTMLSelectElement))
    return { invalid: "is not a <select>; click it, then click an option" };
  if (isDisabled(field)) return { problem: "is disabled" };
  if (!isShown(field) && ![...field.labels].some(isShown)) return { problem: "is not visible" };
  if (wanted.length !== 1 && !field.multiple) return { invalid: "takes exactly one value" };
  const all = [...field.options];
  const chosen = wanted.map(
    (text) =>
      all.find((o) => [tidy(o.label), withoutBars(tidy(o.label))].includes(tidy(text))) ??
      all.find((o) => o.value === text),
  );
  if (chosen.includes(undefined)) return { invalid: "has no such option; its snapshot lists them" };
  if (chosen.some((option) => option && isDisabled(option)))
    return { problem: "has that option disabled" };
  field.focus();
  for (const option of all) option.selected = chosen.includes(option);
  announce(field);
  return { isDone: true };
}
