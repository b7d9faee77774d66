// Performs the parts of filling in a form that no input event can do.

import { nextFrame } from "./aim.js";
import { focusedElement, is, isShown, lineage, tidy } from "./dom.js";
import { concealedFieldOf, hasEditContext, widgetOf } from "./editors.js";
import { withoutBars } from "./flat.js";
import { labelledControl } from "./roles.js";
import { isDisabled, markSecret } from "./states.js";

/** @import { Problem } from "./aim.js" */

/** Inputs that have a picker and no text to type into. */
const PICKERS = /^(color|date|datetime-local|month|range|time|week)$/;

/** What the field of the latest action held before that, and what it is to hold. */
let edit = { before: "", wanted: "" };

/**
 * @param {Element} element
 * @returns {Element} The field that a ref means: itself, the one that it is drawn for, or the one
 *   inside it.
 */
export function fieldOf(element) {
  const fields = "input, textarea, select, [contenteditable]";
  if (is(element, fields) || hasEditContext(element)) return element;
  const inside = Element.prototype.querySelectorAll.call(element, fields);
  const drawnFor = concealedFieldOf(element) ?? labelledControl(element);
  return drawnFor ?? (inside.length === 1 ? inside[0] : element);
}

/** @type {(field: Element) => Promise<boolean>} Whether the latest typing or selecting left it as it was. */
export async function hasRefusedEdit(field) {
  const isAsBefore = () => edit.wanted !== edit.before && contentOf(field) === edit.before;
  // An editor draws what was typed a frame or two later.
  for (let frame = 0; frame < 3 && isAsBefore(); frame++) await nextFrame();
  return isAsBefore();
}

/** @type {(field: Element) => string} */
function contentOf(field) {
  if (field instanceof HTMLSelectElement) return indicesOf([...field.selectedOptions]);
  if (hasEditContext(field) && !widgetOf(field)) return Reflect.get(field, "editContext").text;
  const drawn = widgetOf(field) ?? field;
  return "value" in drawn ? `${drawn.value}` : /** @type {HTMLElement} */ (drawn).innerText;
}

/** @type {(options: (HTMLOptionElement | undefined)[]) => string} */
function indicesOf(options) {
  return `${options.map((option) => option?.index).sort()}`;
}

/** @type {(field: HTMLInputElement, text: string) => boolean} Whether it can hold this value. */
function accepts(field, text) {
  const trial = /** @type {HTMLInputElement} */ (field.cloneNode());
  trial.value = text;
  // A range or a colour falls back to another value. The rest empty themselves, or only respell it.
  if (field.type === "range") return text.trim() !== "" && trial.valueAsNumber === Number(text);
  if (field.type === "color") return trial.value === text.toLowerCase();
  return text === "" || trial.value !== "";
}

/** @type {(field: Element) => void} */
function announce(field) {
  field.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

/**
 * @typedef {object} Prepared
 * @property {boolean} isDone Whether nothing is left to type.
 * @property {boolean} [isEditor] An editor keeps its own selection, and must be told by its shortcut.
 * @property {boolean} [isCodeEditor]
 */

/** @type {(field: Element, text: string) => boolean} Sends a paste event, and says if it was taken. */
export function paste(field, text) {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  const options = { clipboardData, bubbles: true, cancelable: true, composed: true };
  return !field.dispatchEvent(new ClipboardEvent("paste", options));
}

/**
 * Focuses a field and selects its content, so that typing replaces it.
 * @param {Element} field
 * @param {{text: string, slowly: boolean}} typed
 * @returns {Promise<Problem | {invalid: string} | Prepared>}
 */
export async function prepareTyping(field, { text, slowly }) {
  const isInput =
    field instanceof HTMLInputElement &&
    !/^(button|checkbox|file|image|radio|reset|submit)$/.test(field.type);
  const isEditor =
    hasEditContext(field) ||
    (field instanceof HTMLTextAreaElement && Boolean(widgetOf(field))) ||
    (field instanceof HTMLElement && field.isContentEditable);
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

  edit = { before: contentOf(field), wanted: text };
  if (isInput && (PICKERS.test(field.type) || field.type === "number")) {
    if (!accepts(field, text))
      return { invalid: `takes a ${field.type} value in HTML's format, within its range` };
    if (field.type !== "number") {
      field.value = text;
      edit.wanted = field.value;
      announce(field);
      return { isDone: true };
    }
  }
  if (!isEditor) /** @type {HTMLInputElement} */ (field).select();
  return { isDone: false, isEditor, isCodeEditor: Boolean(widgetOf(field)) };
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

/** @type {(label: string) => string} The host removes invisible characters from what it shows. */
function visibleLabel(label) {
  return withoutBars(tidy(label.replace(/[\p{DI}\ufff9-\ufffb]/gu, "")));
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
  if (![widgetOf(field) ?? field, ...field.labels].some(isShown))
    return { problem: "is not visible" };
  if (wanted.length !== 1 && !field.multiple) return { invalid: "takes exactly one value" };
  const all = [...field.options];
  const chosen = wanted.map(
    (text) =>
      all.find((o) => [tidy(o.label), withoutBars(tidy(o.label))].includes(tidy(text))) ??
      all.find((o) => o.value === text) ??
      all.find((o) => visibleLabel(o.label) === visibleLabel(text)),
  );
  if (chosen.includes(undefined)) return { invalid: "has no such option; its snapshot lists them" };
  if (chosen.some((option) => option && isDisabled(option)))
    return { problem: "has that option disabled" };
  edit = { before: contentOf(field), wanted: indicesOf(chosen) };
  field.focus();
  for (const option of all) option.selected = chosen.includes(option);
  announce(field);
  return { isDone: true };
}
