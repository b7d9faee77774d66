// Walks a document into a tree of what a person sees and can operate.

import { areasOf } from "./areas.js";
import {
  attribute,
  boxOf,
  childrenOf,
  is,
  isPlain,
  isShown,
  listened,
  tagOf,
  tidy,
} from "./dom.js";
import { optionsOf, plainText, row, rowText } from "./flat.js";
import { ListMarkers } from "./markers.js";
import { fallbackName, hintFor, pictureIn, statedName } from "./names.js";
import { Refs } from "./refs.js";
import { CONTROLS, FIELDS, NAMED_GROUPS, REGIONS, roleOf, statesOf, valueOf } from "./roles.js";

/**
 * A line of the snapshot, before it is numbered.
 * @typedef {object} Item
 * @property {string} role
 * @property {string} name
 * @property {Element} element For text, the element around its beginning.
 * @property {Item[]} children
 * @property {boolean} [operable]
 * @property {boolean} [joins] It continues the line of text before it.
 * @property {boolean} [spaced] White space comes before it.
 * @property {boolean} [bullet] It begins an item of a list.
 * @property {string[]} [states]
 * @property {string} [value]
 * @property {string[]} [hint]
 */

/**
 * What an element inherits from those around it.
 * @typedef {object} Context
 * @property {string} cursor
 * @property {boolean} visible Whether its own text is drawn.
 * @property {"" | "static" | "positioned"} clip Whether it is inside a box without size that clips.
 *   An absolute element escapes a static one, and a fixed element either.
 * @property {boolean} faded Whether it is inside something transparent, where only controls count.
 * @property {boolean} delegated Whether a list or table around it listens for its items.
 * @property {boolean} preformatted
 * @property {boolean} inControl
 * @property {number} depth
 * @property {ListMarkers} markers
 */

const SKIPPED = new Set([
  "head",
  "noscript",
  "script",
  "style",
  "template",
  "datalist",
  "defs",
  "symbol",
  "title",
  "desc",
]);
const LEAVES = new Set([
  "audio",
  "canvas",
  "embed",
  "frame",
  "iframe",
  "img",
  "input",
  "meter",
  "progress",
  "select",
  "textarea",
  "video",
]);
const DRAG_CURSOR = /^(grab|grabbing|move|all-scroll|.*-resize)$/;
const MAX_DEPTH = 600;

/** Collects items, and joins the text of neighbouring inline elements. */
class Flow {
  /** @type {Item[]} */
  items = [];
  #text = "";
  /** @type {Element | undefined} */
  #around;
  #joins = false;
  #spaced = false;

  /** @returns {string} The end of the text that is not an item yet. */
  get pending() {
    return this.#text.slice(-1);
  }

  /** @type {(text: string, around: Element) => void} */
  write(text, around) {
    if (!this.#around && /\S/.test(text)) this.#around = around;
    this.#text += text;
  }

  /** @type {(item: Item, isInline: boolean) => void} */
  add(item, isInline) {
    this.#flush();
    this.items.push(Object.assign(item, { joins: this.#joins && isInline, spaced: this.#spaced }));
    this.#joins = isInline;
    this.#spaced = false;
  }

  /** @returns {Item[]} */
  endLine() {
    this.#flush();
    this.#joins = false;
    return this.items;
  }

  #flush() {
    if (!this.#text) return;
    const text = this.#text;
    const element = this.#around;
    const name = element
      ? tidy(text)
          .replace(/ ?\0 ?/g, "\n")
          .replaceAll("\x01", " ")
          .replace(/^\n+|\s+$/g, "")
      : "";
    if (element && name) {
      const spaced = this.#spaced || /^\s/.test(text);
      this.items.push({ role: "text", name, element, children: [], joins: this.#joins, spaced });
      this.#joins = true;
    }
    this.#text = "";
    this.#around = undefined;
    this.#spaced = /\s$/.test(text);
  }
}

/**
 * @param {Element} root
 * @returns {Item[]}
 */
export function itemsOf(root) {
  const flow = new Flow();
  visit(root, flow, {
    cursor: "auto",
    visible: true,
    clip: "",
    faded: false,
    delegated: false,
    preformatted: false,
    inControl: false,
    depth: 0,
    markers: new ListMarkers(),
  });
  return flow.endLine();
}

/** @type {(element: Element, flow: Flow, outer: Context) => void} */
function visit(element, flow, outer) {
  const tag = tagOf(element);
  if (SKIPPED.has(tag)) return;
  if (outer.depth > MAX_DEPTH) return flow.add(unread("depth", element), false);
  const style = getComputedStyle(element);
  const { display, cursor } = style;
  if (display === "none") return;
  if (tag === "br") return flow.write("\0", element);

  const isInline = display.startsWith("inline") || display === "contents" || display === "ruby";
  const isBox = display !== "inline" && display !== "contents";
  let role = roleOf(element, tag);
  const overflow = isBox ? style.overflow : "visible";
  const position = isBox ? style.position : "static";
  const isTransparent = isFaded(element, style);
  if (isConcealed(element, style, position, isTransparent)) return;
  const clip = clipOf(element, position, overflow, outer.clip);
  if (tag === "sup" && /\d$/.test(flow.pending) && /^[\d+−-]+$/.test(element.textContent))
    flow.write("^", element);
  if (overflow !== "visible" && scrolls(element, overflow, tag)) role ||= "scrollable";
  if (role === "scrollable" || position === "absolute") Refs.scrollers.add(element);

  const isDrawn = style.visibility === "visible" && !clip;
  let operated = isDrawn && !CONTROLS.has(role) ? operation(element, tag, cursor, outer) : "";
  let { delegated } = outer;
  if (operated === "clickable" && /^(ul|ol|table|tbody)$/.test(tag)) {
    operated = "";
    delegated = !element.querySelector("a[href], button, input, select");
  }
  const preformatted = isBox ? style.whiteSpaceCollapse !== "collapse" : outer.preformatted;
  const isControl = CONTROLS.has(role) || operated !== "";
  const faded = (outer.faded || isTransparent) && !isControl;
  const visible = isDrawn && !faded;
  const context = {
    cursor,
    visible: visible && style.fontSize !== "0px",
    clip,
    faded,
    delegated,
    preformatted,
    inControl: outer.inControl || isControl,
    depth: outer.depth + 1,
    markers: outer.markers,
  };

  if ((!role && !operated) || !visible) {
    if (!isInline) flow.endLine();
    else if (isBox) flow.write(" ", element);
    if (!LEAVES.has(tag)) visitChildren(element, tag, flow, context);
    if (!isInline) flow.endLine();
    else if (isBox) flow.write(" ", element);
    return;
  }
  const inner = new Flow();
  if (!LEAVES.has(tag) && role !== "iframe") visitChildren(element, tag, inner, context);
  for (const area of areasOf(element)) inner.add(area, false);
  /** @type {Item} */
  const item = { role, name: "", element, children: inner.endLine() };
  if (display === "list-item") number(item, outer.markers.of(element, style.listStyleType));
  const kept =
    isControl && (!operated || isWorthOperating(item, cursor))
      ? [control(item, operated)]
      : content(item, tag);
  for (const each of kept) {
    if (each === item || !isInline)
      flow.add(each, each === item ? isInline && !REGIONS.has(role) : Boolean(each.joins));
    else if (each.role === "text")
      flow.write(each.joins ? each.name : ` ${each.name}`, each.element);
    else flow.add(each, true);
  }
  if (!isInline) flow.endLine();
}

/** @type {(element: Element, tag: string, flow: Flow, context: Context) => void} */
function visitChildren(element, tag, flow, context) {
  const isClosed = tag === "details" && attribute(element, "open") === null;
  for (const child of childrenOf(element)) {
    if (child instanceof Element) {
      if (isClosed && tagOf(child) !== "summary") continue;
      try {
        visit(child, flow, context);
      } catch {
        flow.add(unread("error", element), false);
      }
    } else if (!(child instanceof Node)) {
      // Its object has the prototypes of another document, so every test of its kind would fail.
      flow.add(unread("error", element), false);
    } else if (child instanceof Text && context.visible && !isClosed) {
      // White space that counts is written as two control characters, which tidying leaves alone.
      const { data } = child;
      flow.write(
        context.preformatted ? data.replaceAll("\n", "\0").replace(/[ \t]/g, "\x01") : data,
        element,
      );
    }
  }
}

/**
 * An item that the host turns into a remark, so that nothing is left out in silence.
 * @type {(reason: "depth" | "error", element: Element) => Item}
 */
function unread(reason, element) {
  return { role: "unread", name: reason, element, children: [] };
}

/** @type {(item: Item, marker: string) => void} Puts a list item's number before its content. */
function number({ element, children }, marker) {
  const [first] = children;
  if (!marker || !first) return;
  if (first.role === "text") first.name = `${marker} ${first.name}`;
  else {
    Object.assign(first, { joins: true, spaced: true });
    children.unshift({ role: "text", name: marker, element, children: [] });
  }
}

/** @type {(element: Element, style: CSSStyleDeclaration) => boolean} */
function isFaded(element, style) {
  if (style.opacity !== "0") return false;
  return Element.prototype.getAnimations
    .call(element)
    .every(({ playState }) => playState !== "running");
}

/** @type {(element: Element, style: CSSStyleDeclaration, position: string, isTransparent: boolean) => boolean} */
function isConcealed(element, style, position, isTransparent) {
  // A transparent or tiny native control is the usual core of a styled one.
  if (element instanceof HTMLInputElement) return false;
  if (isTransparent && style.pointerEvents === "none") return true;
  if (style.display === "inline") return false;
  if (
    style.contentVisibility === "hidden" ||
    /^matrix\((0, 0, |[^,]*, [^,]*, 0, 0,)/.test(style.transform)
  )
    return true;
  if (position !== "fixed") return false;
  const { left, top, right, bottom, width, height } = boxOf(element);
  return (
    width * height > 0 && (right <= 0 || bottom <= 0 || left >= innerWidth || top >= innerHeight)
  );
}

/** @type {(element: Element, position: string, overflow: string, outer: Context["clip"]) => Context["clip"]} */
function clipOf(element, position, overflow, outer) {
  const escapes = position === "fixed" || (position === "absolute" && outer === "static");
  let isClipped = outer !== "" && !escapes;
  if (!isClipped && overflow !== "visible" && !is(element, "html, body, input")) {
    const { width, height } = boxOf(element);
    isClipped = width === 0 || height === 0;
  }
  if (!isClipped) return "";
  return position === "static" && outer !== "positioned" ? "static" : "positioned";
}

/** @type {(element: Element, overflow: string, tag: string) => boolean} */
function scrolls(element, overflow, tag) {
  return (
    /auto|scroll/.test(overflow) &&
    tag !== "html" &&
    (element.scrollHeight > element.clientHeight + 16 ||
      element.scrollWidth > element.clientWidth + 16)
  );
}

/**
 * @type {(element: Element, tag: string, cursor: string, outer: Context) => string}
 * @returns How a person could operate an element whose role does not say so.
 */
function operation(element, tag, cursor, outer) {
  const isPointed = cursor !== outer.cursor;
  if (outer.delegated && (tag === "li" || (tag === "tr" && element.querySelector("td"))))
    return "clickable";
  if (!isPointed && !listened.has(element) && isPlain(element) && tag !== "label") return "";
  if (tag === "html" || tag === "body") return "";
  if (element instanceof HTMLLabelElement && element.control) {
    return isShown(element.control) ? "" : "label";
  }
  if (attribute(element, "draggable") === "true" || (isPointed && DRAG_CURSOR.test(cursor)))
    return "draggable";
  if ((isPointed && cursor === "pointer" && !outer.inControl) || listened.has(element))
    return "clickable";
  const isFocusable = !outer.inControl && /^\d/.test(attribute(element, "tabindex") ?? "");
  return isFocusable && !roleOf(element, tag) ? "clickable" : "";
}

/**
 * A listener on a large container, or around one control, is there for what is inside.
 * @type {(item: Item, cursor: string) => boolean}
 */
function isWorthOperating({ element, children }, cursor) {
  const { width, height } = boxOf(element);
  if (width * height === 0) return false;
  if (children.length === 1 && children[0].operable && !DRAG_CURSOR.test(cursor))
    return is(element, '[draggable="true"]');
  if (cursor === "auto" && children.filter((child) => child.operable).length >= 3) return false;
  const isLarge = width * height > (innerWidth * innerHeight) / 2;
  return cursor === "pointer" || !isLarge || children.length === 0;
}

/** @type {(item: Item, operated: string) => Item} */
function control(item, operated) {
  let source = item.element;
  if (operated === "label") {
    // The label stands in for a control that is hidden behind it.
    source = /** @type {HTMLLabelElement} */ (source).control ?? source;
    item.role = roleOf(source, tagOf(source)) || "clickable";
    item.children = item.children.filter((child) => child.element !== source);
  } else if (
    operated &&
    item.role !== "iframe" &&
    !/^(heading|row|cell|img|canvas|table)$/.test(item.role)
  ) {
    item.role = REGIONS.has(item.role) ? item.role : operated;
  }
  const { role } = item;
  const isField = FIELDS.has(role);
  const text = isField ? undefined : role === "row" ? rowText(item) : plainText(item.children);
  if (text !== undefined) item.children = [];

  const stated = statedName(source);
  item.name = stated || text || fallbackName(source);
  item.value = valueOf(source, role);
  // What a person sees is kept, even where the page names it otherwise.
  if (stated && text && !stated.toLowerCase().includes(text.toLowerCase())) item.value ||= text;
  item.states = statesOf(source, role);
  item.operable = true;
  if (source instanceof HTMLSelectElement) item.children = optionsOf(source);
  if (
    !/[\p{L}\p{N}]/u.test(item.name) &&
    item.name !== "¶" &&
    (item.children.length === 0 || isField)
  ) {
    const hint = hintFor(source, isField || /^(checkbox|radio|switch)$/.test(role));
    if (!item.name || item.role !== "link") item.hint = hint;
  } else if (/^\d+$/.test(item.name) && !isField) {
    // A badge's number says little without its icon.
    item.hint = [pictureIn(source)];
  }
  return item;
}

/**
 * @type {(item: Item, tag: string) => Item[]}
 * @returns The item if it says anything that its children do not, and otherwise those.
 */
function content(item, tag) {
  const { role, element, children } = item;
  if (role === "" || role === "list") return children;
  if (role === "listitem") {
    if (children[0]) children[0].bullet = true;
    // It is kept to show which text a control belongs to.
    const groups = children.some((child) => child.operable && child.role !== "link");
    return groups && children.length > 1 ? [item] : children;
  }
  if (role === "row") return row(item);
  if (role === "cell") return [item];

  item.name = statedName(element);
  item.states = statesOf(element, role);
  if (LEAVES.has(tag) || /^(iframe|img|meter|progressbar)$/.test(role)) {
    item.name ||= tidy(attribute(element, "title") ?? "");
    item.value = valueOf(element, role);
    item.operable = /^(audio|canvas|video)$/.test(role);
    if (role === "img" && !item.name) return children;
    return isShown(element) ? [item] : [];
  }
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
