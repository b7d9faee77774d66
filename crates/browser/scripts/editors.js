// Pairs concealed fields with the widgets that a page draws in their place.
//
// A code editor draws its text itself, and keeps the focus in a field that nobody sees. A library
// such as Select2 hides a `<select>` in the same way.

import { attribute, boxOf, is, isShown, lineage, parentOf } from "./dom.js";

/** @import { Item } from "./tree.js" */

const EDITOR_INPUTS = ":is(textarea, [role=textbox]):not([aria-hidden=true])";
const LINE_NUMBERS = ":is([class*=gutter], [class*=line-number])";

/** @type {(element: Element) => boolean} Whether the page handles its text with the EditContext API. */
export function hasEditContext(element) {
  return "editContext" in element && element.editContext instanceof EventTarget;
}

/** @type {(root: Document | ShadowRoot) => [Element, Element][]} Each editor, and its field. */
export function editorsIn(root) {
  return [...root.querySelectorAll(EDITOR_INPUTS)].flatMap((field) => {
    const editor = widgetOf(field);
    return editor ? [/** @type {[Element, Element]} */ ([editor, field])] : [];
  });
}

/** @type {(field: Element) => Element | undefined} What is drawn in place of a concealed field. */
export function widgetOf(field) {
  if (field instanceof HTMLSelectElement) {
    const { width, height } = boxOf(field);
    const beside = field.nextElementSibling;
    const isReplaced = (width <= 2 || height <= 2) && beside && !is(beside, "label, select");
    return isReplaced && isShown(beside) ? beside : undefined;
  }
  if (!(field instanceof HTMLTextAreaElement || hasEditContext(field)) || !isHiddenInput(field))
    return undefined;
  const editor = lineage(parentOf(field))
    .take(3)
    .find((outer) => boxOf(outer).width >= 40 && boxOf(outer).height >= 16);
  const isEditor = editor && !is(editor, "html, body, form");
  return isEditor && editor.querySelectorAll(EDITOR_INPUTS).length === 1 ? editor : undefined;
}

/** @type {(element: Element) => Element | undefined} The concealed field that a widget stands for. */
export function concealedFieldOf(element) {
  const inside = Element.prototype.querySelector.call(element, EDITOR_INPUTS);
  if (inside && widgetOf(inside)) return inside;
  for (const outer of lineage(element).take(4)) {
    const before = outer.previousElementSibling;
    if (before instanceof HTMLSelectElement && widgetOf(before) === outer) return before;
  }
  return undefined;
}

/** @type {(element: Element | null) => Element | undefined} The transparent box that it is a skin of. */
export function boxUnderSkin(element) {
  const holder = element?.firstElementChild ? element : element?.parentElement;
  const box = holder?.firstElementChild;
  if (!holder || !box || holder.textContent.trim() || !is(box, "[type=checkbox], [type=radio]"))
    return undefined;
  return getComputedStyle(box).opacity === "0" && !is(holder, "label") ? box : undefined;
}

/**
 * An editor reuses the elements of its lines, so their order in the markup is not the order on screen.
 * @param {Item} editor
 * @returns {Item[]} The lines that it has drawn, as one item, and then its controls.
 */
export function editorContent({ element, children }) {
  const lines = /** @type {{middle: number, text: string}[]} */ ([]);
  const texts = children.filter(({ role }) => role === "text" || role === "code");
  const placed = texts.map((item) => ({ item, box: boxOf(item.element) }));
  for (const { item, box } of placed.sort((a, b) => a.box.top - b.box.top)) {
    const text = is(item.element, `${LINE_NUMBERS}, ${LINE_NUMBERS} *`) ? "" : item.name;
    const last = lines.at(-1);
    if (last && box.top < last.middle) last.text += text;
    else lines.push({ middle: box.top + box.height / 2, text });
  }
  const name = lines.map(({ text }) => text).join("\n");
  const code = name.trim() ? [{ role: "code", name: name.trimEnd(), element, children: [] }] : [];
  return [
    ...code,
    ...children.filter((child) => !texts.includes(child) && child.role !== "canvas"),
  ];
}

/** @type {(field: Element) => boolean} Whether it takes the focus, but is not meant to be seen. */
function isHiddenInput(field) {
  if (!field.checkVisibility({ visibilityProperty: true })) return false;
  const { width, height } = boxOf(field);
  const { opacity, zIndex } = getComputedStyle(field);
  if (width <= 10 || height <= 2 || opacity === "0" || Number(zIndex) < 0) return true;
  // An ordinary field in a collapsed panel has a flat parent too, but is not set up for code.
  const isForCode = attribute(field, "spellcheck") === "false";
  return isForCode && boxOf(parentOf(field) ?? field).height === 0;
}
