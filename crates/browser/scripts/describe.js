// Turns an element and the items inside it into the item that a snapshot shows.

import { attribute, bound, boxOf, is, isShown, tagOf, tidy } from "./dom.js";
import { editorContent } from "./editors.js";
import { optionsOf, plainText, row, rowText } from "./flat.js";
import { withoutMarks } from "./marks.js";
import { fallbackName, hintFor, labelIn, pictureIn, statedName } from "./names.js";
import { FIELDS, LEAVES, NAMED_GROUPS, REGIONS, roleOf } from "./roles.js";
import { sortOrderOf, statesOf, validationMessageOf, valueOf } from "./states.js";
import { markedFieldText } from "./unseen.js";

/** @import { Item } from "./tree.js" */

/** An image without a name is worth a line if it has this many pixels. Smaller ones are icons. */
const MIN_IMAGE_AREA = 10_000;

/** An icon with such a class tells something about its item, and is not only decoration. */
const STATUS_CLASS = /attach|status|state|priority|lock|warn|error/i;

/** @type {(item: Item, operated: string) => Item} */
export function control(item, operated) {
  let source = item.element;
  if (operated === "label") {
    // The label stands in for a control that is hidden behind it.
    source = /** @type {HTMLLabelElement} */ (source).control ?? source;
    item.role = roleOf(source, tagOf(source)) || "clickable";
    item.children = item.children.filter((child) => child.element !== source);
  } else if (operated && !/^(heading|row|cell|img|canvas|table|document)$/.test(item.role)) {
    item.role = REGIONS.has(item.role) ? item.role : operated;
  }
  const { role } = item;
  const isField = FIELDS.has(role);
  absorbOnlyChild(item);
  const inner = isField ? undefined : role === "row" ? rowText(item) : plainText(item.children);
  if (inner !== undefined) item.children = [];
  else if (role === "row") row(item);
  const text = /^(row|cell)$/.test(role) ? inner : inner?.trimStart();

  const stated = statedName(source);
  item.name = stated || text || fallbackName(source);
  item.value = markedFieldText(valueOf(source, role), source);
  // What a person sees is kept, even where the page names it otherwise.
  const folded = (/** @type {string} */ words) => withoutMarks(words).toLowerCase();
  if (stated && text && !folded(stated).includes(folded(text))) item.value ||= text;
  item.states = statesOf(source, role);
  item.operable = true;
  if (source instanceof HTMLSelectElement) item.children = optionsOf(source);
  addHint(item, source);
  const message = validationMessageOf(source);
  if (message) item.children.push({ role: "alert", name: message, element: source, children: [] });
  return item;
}

/** @type {(item: Item, field: Element) => Item} Describes an editor whose focus is in `field`. */
export function editor(item, field) {
  const name = statedName(field) || statedName(item.element) || fallbackName(field);
  const states = statesOf(field, "textbox");
  const hint = name ? [] : hintFor(item.element, true);
  return Object.assign(item, { name, states, hint, operable: true, children: editorContent(item) });
}

/**
 * @type {(item: Item, tag: string) => Item[]}
 * @returns The item if it says anything that its children do not, and otherwise those.
 */
export function content(item, tag) {
  const { role, element, children } = item;
  if (role === "" || role === "list") return children;
  if (role === "listitem") {
    if (children[0]) children[0].bullet = true;
    // The item is kept to show which text a control belongs to.
    const groups = children.some((child) => child.operable && child.role !== "link");
    return groups && children.length > 1 ? [item] : children;
  }
  if (role === "cell") {
    const order = sortOrderOf(element);
    if (order) children.push({ role: "text", name: `(${order})`, element, children: [] });
    return [item];
  }
  item.states = statesOf(element, role);
  if (role === "row") return row(item);

  item.name = statedName(element);
  if (LEAVES.has(tag) || /^(document|iframe|img|meter|progressbar)$/.test(role)) return leaf(item);
  if (NAMED_GROUPS.has(role) && !item.name) return children;
  if (children.length === 0) return [];
  if (REGIONS.has(role) || NAMED_GROUPS.has(role)) {
    if (role === "group" && children[0].role === "text" && children[0].name === item.name)
      children.shift();
    return [item];
  }
  const [first] = children;
  if (role === "heading" && first.role === "text") item.name = children.shift()?.name ?? "";
  else if (children.length === 1 && first.role === "text") {
    item.name = first.name;
    item.children = [];
  }
  return [item];
}

/** @type {(item: Item) => Item[]} */
function leaf(item) {
  const { role, element, children } = item;
  item.name ||= labelIn(element, "title");
  item.value = valueOf(element, role);
  item.operable = /^(audio|canvas|document|video)$/.test(role);
  if (role === "img" && !item.name) {
    const { width, height } = boxOf(element);
    if (children.length > 0) return children;
    // The ref lets an agent take a picture of it.
    item.hasRef = width * height >= MIN_IMAGE_AREA;
    item.hint = [item.hasRef ? pictureIn(element).replace(/ icon$/, "") : purposeOfIcon(element)];
    if (!item.hasRef && !item.hint[0]) return [];
  }
  return isShown(element) ? [item] : [];
}

/**
 * An icon such as a paperclip has no name, but its wrapper's title or class often says what it means.
 * @type {(icon: Element) => string}
 */
function purposeOfIcon(icon) {
  const wrapper = icon.parentElement;
  const isAlone = wrapper?.childElementCount === 1 && !wrapper.textContent.trim();
  if (!(icon instanceof SVGElement) || !isAlone || is(wrapper, "a, button")) return "";
  const classes = [icon, wrapper].map((one) => attribute(one, "class") ?? "").join(" ");
  return bound(
    tidy(attribute(wrapper, "title") ?? (STATUS_CLASS.test(classes) ? classes : "")),
    40,
  );
}

/**
 * A control whose only content is one clickable element is one thing to a person.
 * @param {Item} item
 */
function absorbOnlyChild(item) {
  const [only] = item.children;
  if (item.children.length === 1 && only.role === "clickable" && only.children.length === 0)
    item.children = only.name ? [{ ...only, role: "text", operable: false }] : [];
}

/** @type {(item: Item, source: Element) => void} */
function addHint(item, source) {
  const { role, children } = item;
  const name = withoutMarks(item.name);
  const isField = FIELDS.has(role);
  if (!/[\p{L}\p{N}]/u.test(name) && name !== "¶" && (children.length === 0 || isField)) {
    const isLabelledBeside = isField || /^(checkbox|radio|switch)$/.test(role);
    if (!name || role !== "link") item.hint = hintFor(source, isLabelledBeside);
  } else if (/^\d+$/.test(name) && !isField) {
    // A badge's number says little without its icon.
    item.hint = [pictureIn(source)];
  }
}
