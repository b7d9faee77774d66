// Computes an element's accessible name, and a hint for an element that has none.

import {
  attribute,
  bound,
  boxOf,
  childrenOf,
  isShown,
  lineage,
  nextSibling,
  parentOf,
  previousSibling,
  rootOf,
  tagOf,
  tidy,
} from "./dom.js";
import { isSetApart } from "./flow.js";
import { withoutMarks } from "./marks.js";
import { hasTwin, isStatedRow } from "./rows.js";
import {
  markedFieldText,
  markedLabel,
  markedLabelContent,
  markedText,
  withShortUnseenParts,
} from "./unseen.js";

const MAX_HINT = 40;

/** A text is read from at most this many nodes. */
const MAX_NODES = 200;

const ICON_CLASS =
  /(?:^|\s)(?:fa|glyphicon|bi|mdi|ion|ri|pi|ti|octicon|lucide|[\w-]*icon)[-_]([a-z][\w-]*)/gi;
const ICON_STYLE =
  /^(fw|lg|sm|xs|\dx|solid|regular|light|brands|spin|small|large|only|left|right|btn|button|wrapper|bar)$/;
const LAYOUT_CLASS =
  /^(btn|button|form-control|active|(btn|pull|text|bg|col|ui-state|ui-corner|[mp][trblxy]?)-.*|.*\d.*)$/;

/**
 * The text that an element shows, without what is typed into its fields.
 * @param {Node} node
 * @param {Element | null} parent The element that it is drawn inside.
 * @param {{left: number}} budget
 * @returns {string}
 */
function shownText(node, parent, budget) {
  if (node instanceof Text) return parent ? markedText(node, parent) : node.data;
  if (!(node instanceof Element) || budget.left-- < 0) return "";
  const { display, visibility } = getComputedStyle(node);
  if (
    display === "none" ||
    visibility === "hidden" ||
    /^(script|style|select|textarea)$/.test(tagOf(node)) ||
    attribute(node, "contenteditable") === "true"
  )
    return "";
  const own = markedLabel(attribute(node, "aria-label") || attribute(node, "alt") || "", node);
  const text =
    own ||
    childrenOf(node)
      .map((child) => shownText(child, node, budget))
      .join("");
  const isBadge = /^\d+$/.test(withoutMarks(text)) && isSetApart(node, true);
  return display === "inline" && !own && !isBadge ? text : ` ${text} `;
}

/** @type {(nodes: Iterable<Node>) => string} */
function textOfAll(nodes) {
  return tidy(
    [...nodes].map((node) => shownText(node, parentOf(node), { left: MAX_NODES })).join(" "),
  );
}

/** @type {(element: Element) => string} */
export function textOf(element) {
  const budget = { left: MAX_NODES };
  return tidy(
    childrenOf(element)
      .map((child) => shownText(child, element, budget))
      .join(""),
  );
}

/** @type {(label: Element) => string} */
function textOfLabel(label) {
  return markedLabelContent(textOf(label), label);
}

/** @type {(element: Element, name: string) => string} */
export function labelIn(element, name) {
  return markedLabel(tidy(attribute(element, name) ?? ""), element);
}

/** @type {(text: string) => string} A hint has no marks, so it takes only what may be a label. */
function forHint(text) {
  return withShortUnseenParts(text, MAX_HINT);
}

/**
 * @param {Element} element
 * @returns {string} The name that the page gives it on purpose, which outranks its content.
 */
export function statedName(element) {
  const ids = attribute(element, "aria-labelledby")?.split(/\s+/) ?? [];
  const labels = ids.flatMap((id) => rootOf(element).getElementById(id) ?? []);
  const name = labels.map(textOfLabel).join(" ").trim() || labelIn(element, "aria-label");
  return name || nativeName(element);
}

/** @type {(element: Element) => string} */
function nativeName(element) {
  const tag = tagOf(element);
  if (tag === "img") return labelIn(element, "alt");
  if (tag === "svg")
    return markedLabel(tidy(element.querySelector(":scope > title")?.textContent ?? ""), element);
  if (tag === "fieldset") return textOfAll(element.querySelectorAll(":scope > legend"));
  if (element instanceof HTMLInputElement && /^(button|submit|reset|image)$/.test(element.type)) {
    return (
      labelIn(element, "alt") ||
      markedFieldText(tidy(element.value), element) ||
      { submit: "Submit", reset: "Reset" }[element.type] ||
      ""
    );
  }
  return "";
}

/**
 * @param {Element} element
 * @returns {string} The name that it has when its content gives it none.
 */
export function fallbackName(element) {
  const labels = "labels" in element && element.labels instanceof NodeList ? element.labels : [];
  const name = [...labels]
    .map((label) => textOfLabel(/** @type {Element} */ (label)))
    .join(" ")
    .trim();
  if (name) return name;
  const own = ["placeholder", "aria-placeholder", "title", "data-original-title", "data-tooltip"];
  return own.map((key) => labelIn(element, key)).find(Boolean) ?? "";
}

/**
 * @param {Element} element
 * @param {boolean} isField
 * @returns {string[]} What a person would go by: its icon, its image, or the text beside it. The
 *   host shortens each part, and joins them.
 */
export function hintFor(element, isField) {
  const picture = isField ? "" : pictureIn(element);
  if (picture) return [bound(picture, MAX_HINT)];
  const beside = (!isField && firstTextOfRow(element)) || textBeside(element);
  const near = [bound(beside, MAX_HINT), ...columnOf(element)].filter(Boolean);
  const classes = (attribute(element, "class") ?? "")
    .split(/\s+/)
    .filter((name) => !LAYOUT_CLASS.test(name));
  const stated = ["data-action", "name", "id"].map((name) => attribute(element, name));
  const own = stated.find(Boolean) ?? classes.at(-1) ?? "";
  const purpose = bound(tidy(own), MAX_HINT);
  if (near.length === 0) return [purpose];
  return isField || !purpose ? ["near ", ...near] : [purpose, ", near ", ...near];
}

/** @type {(element: Element) => string[]} */
function columnOf(element) {
  const cell = Element.prototype.closest.call(element, "td");
  if (!cell) return [];
  // Cells may span columns and rows, so a cell's place on the screen decides, and not its index.
  const { left, width } = boxOf(cell);
  const middle = left + width / 2;
  const table = cell.closest("table");
  const headerRows = table?.tHead ? [...table.tHead.rows] : [table?.rows[0]];
  const header = headerRows
    .flatMap((row) => [...(row?.cells ?? [])])
    .findLast((other) => boxOf(other).left <= middle && middle < boxOf(other).right);
  const heading = header?.localName === "th" ? forHint(textOf(header)) : "";
  return heading ? [", under ", bound(heading, MAX_HINT)] : [];
}

/** @type {(element: Element) => string} */
export function pictureIn(element) {
  const contents = ["::before", "::after"].map((part) => getComputedStyle(element, part).content);
  const written = contents.map((content) => /^"(.*\p{L}.*)"$/u.exec(content)?.[1]).find(Boolean);
  if (written) return tidy(written);
  const inside = Element.prototype.querySelectorAll.call(element, "*");
  for (const part of [element, ...Array.prototype.slice.call(inside, 0, 8)]) {
    const icons = [...(attribute(part, "class") ?? "").matchAll(ICON_CLASS)].map(
      ([, name]) => name,
    );
    const source = attribute(part, "src") ?? (tagOf(part) === "use" ? part.href.baseVal : "");
    const file = source.startsWith("data:")
      ? ""
      : /([\w-]+)(\.\w+)?(\?.*)?$/.exec(source.slice(-200))?.[1];
    const named = attribute(part, "data-icon") || attribute(part, "title");
    const icon = named || icons.find((name) => !ICON_STYLE.test(name)) || file;
    if (icon) return `${tidy(icon)} icon`;
  }
  return "";
}

/** @type {(element: Element) => string | undefined} A row's first text usually names its item. */
function firstTextOfRow(element) {
  // Text in the same element, such as a heading's, is nearer than anything else in the row.
  const beside = [previousSibling(element), nextSibling(element)];
  if (beside.some((node) => node instanceof Text && /\p{L}/u.test(node.data))) return undefined;
  const row = lineage(parentOf(element))
    .take(2)
    .find((outer) => isStatedRow(outer) || hasTwin(outer));
  const others = row ? childrenOf(row).slice(0, 4) : [];
  const texts = others.map((child) => (child.contains(element) ? "" : forHint(textOfAll([child]))));
  return texts.find((text) => /\p{L}/u.test(text));
}

/**
 * A box to tick is usually before its text, and anything else after it.
 * @param {Element} element
 * @returns {string}
 */
function textBeside(element) {
  const isBox = /^(checkbox|radio|switch)$/.test(
    attribute(element, "type") ?? attribute(element, "role") ?? "",
  );
  const directions = isBox ? [nextSibling, previousSibling] : [previousSibling, nextSibling];
  /** @type {Element | null} */
  let around = element;
  for (let level = 0; around && level < 3; level++, around = parentOf(around)) {
    for (const step of directions) {
      for (let node = step(around), tries = 0; node && tries < 6; node = step(node), tries++) {
        const text = node instanceof Element && !isShown(node) ? "" : forHint(textOfAll([node]));
        // A neighbouring icon says nothing about this element.
        if (/[\p{L}\p{N}]/u.test(text)) return text;
      }
    }
  }
  return "";
}
