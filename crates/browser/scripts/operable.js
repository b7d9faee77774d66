// Decides whether a person could operate an element whose role does not say so.

import { attribute, boxOf, is, isPlain, isShown, listened, parentOf } from "./dom.js";
import { boxUnderSkin } from "./editors.js";
import { roleOf } from "./roles.js";
import { areAlike, hasTwin } from "./rows.js";

/** @import { Context, Item } from "./tree.js" */

const DRAG_CURSOR = /^(grab|grabbing|move|all-scroll|.*-resize)$/;

/** A listener anywhere around an element acts on these attributes, by convention. */
const COMMAND_ATTRIBUTES = "[data-action], [data-toggle], [data-bs-toggle], [data-dismiss]";

/** A listener on a container tells by these attributes which of its parts was clicked. */
const CHOICE_ATTRIBUTES = "[data-value], [data-date], [data-day], [data-id], [data-command]";

const GRID_CELLS = "[role=gridcell], [role=columnheader], td[tabindex], th[tabindex]";

export const NATIVE_CONTROLS = "a[href], button, input, select";

/**
 * @type {(element: Element, tag: string, cursor: string, outer: Context) => string}
 * @returns The role that says how it is operated, or "" if it is not.
 */
export function operation(element, tag, cursor, outer) {
  if (tag === "html" || tag === "body" || outer.inEditor) return "";
  if (outer.delegated && (tag === "li" || (tag === "tr" && element.querySelector("td"))))
    return "clickable";
  if (element instanceof HTMLLabelElement && element.control)
    return isShown(element.control) ? "" : "label";
  const hasAttributes = !isPlain(element);
  const hasOwnCursor = cursor !== outer.cursor;
  if (hasAttributes && attribute(element, "draggable") === "true") return "draggable";
  if (hasOwnCursor && DRAG_CURSOR.test(cursor)) return "draggable";
  if (listened.has(element)) return boxUnderSkin(element) ? "" : "clickable";
  if (outer.inButton) return "";

  const { styles } = outer;
  if (
    cursor === "pointer" &&
    (hasOwnCursor || styles.hasPointerRule(element) || hasInlineCursor(element))
  )
    return "clickable";
  if (styles.pointedOnHover.has(element) || (outer.inClickable && isChoice(element, tag, cursor)))
    return "clickable";
  if (hasAttributes && isStatedTarget(element, tag)) return "clickable";
  return styles.hoverTriggers.has(element) ? "hoverable" : "";
}

/**
 * A listener on a large container, or around one control, is there for what is inside.
 * @type {(item: Item, cursor: string) => boolean}
 */
export function isWorthOperating({ element, children }, cursor) {
  const { width, height } = boxOf(element);
  if (width * height === 0) return false;
  if (children.length === 1 && children[0].operable && !DRAG_CURSOR.test(cursor))
    return is(element, '[draggable="true"]');
  if (cursor === "auto" && children.filter((child) => child.operable).length >= 3) return false;
  return cursor === "pointer" || !isLarge(element) || children.length === 0;
}

/** @type {(element: Element) => boolean} Whether it takes up more than half of the viewport. */
export function isLarge(element) {
  const { width, height } = boxOf(element);
  return width * height > (innerWidth * innerHeight) / 2;
}

/** @type {(element: Element) => boolean} */
function hasInlineCursor(element) {
  return /cursor\s*:\s*pointer/.test(attribute(element, "style") ?? "");
}

/** @type {(element: Element, tag: string) => boolean} */
function isStatedTarget(element, tag) {
  if (is(element, `${COMMAND_ATTRIBUTES}, ${GRID_CELLS}`)) return !is(element, "form");
  return /^\d/.test(attribute(element, "tabindex") ?? "") && !roleOf(element, tag);
}

/**
 * @type {(element: Element, tag: string, cursor: string) => boolean}
 * @returns Whether it is one of the parts that a clickable element around it tells apart.
 */
function isChoice(element, tag, cursor) {
  if (tag === "a" || is(element, CHOICE_ATTRIBUTES)) return true;
  const parent = parentOf(element);
  if (!parent) return false;
  const isDay = parent.childElementCount >= 7 && /^\s*\d\d?\s*$/.test(element.textContent);
  if (isDay && (tag === "td" ? isWeek(parent) : hasTwin(element))) return true;
  if (tag === "li") return cursor !== "pointer" && !element.querySelector(NATIVE_CONTROLS);
  return tag === "div" && listened.has(parent) && isMenu(parent);
}

/** @type {(row: Element) => boolean} */
function isWeek(row) {
  return /^[\s\d]*$/.test(row.textContent);
}

/**
 * A menu has several children of one kind. A row may too, but it has other rows beside it.
 * @type {(element: Element) => boolean}
 */
function isMenu(element) {
  const [first, second, third] = Array.prototype.slice.call(element.children, 0, 3);
  return Boolean(third) && areAlike(first, second) && areAlike(first, third) && !hasTwin(element);
}
