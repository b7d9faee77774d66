// Walks a document into a tree of what a person sees and can operate.

import { areasOf } from "./areas.js";
import { content, control, editor } from "./describe.js";
import { attribute, childrenOf, shadowRootOf, tagOf } from "./dom.js";
import { editorsIn } from "./editors.js";
import { Flow, LINE_BREAK } from "./flow.js";
import { ListMarkers } from "./markers.js";
import { NATIVE_CONTROLS, isLarge, isWorthOperating, operation } from "./operable.js";
import { Refs } from "./refs.js";
import { CONTROLS, LEAVES, REGIONS, roleOf } from "./roles.js";
import { Styles } from "./styles.js";
import { TableSpans } from "./tables.js";
import { UnseenText } from "./unseen.js";
import { clipOf, isConcealed, isFaded, scrolls } from "./visibility.js";

/** @import { Surface } from "./unseen.js" */

/**
 * A line of the snapshot, before it is numbered.
 * @typedef {object} Item
 * @property {string} role
 * @property {string} name
 * @property {Element} element For text, the element around its beginning.
 * @property {Item[]} children
 * @property {boolean} [operable]
 * @property {boolean} [hasRef] It gets a ref although it cannot be operated.
 * @property {boolean} [joins] It continues the line of text before it.
 * @property {boolean} [spaced] White space comes before it.
 * @property {boolean} [bullet] It begins an item of a list.
 * @property {string[]} [states]
 * @property {string} [value]
 * @property {string[]} [hint]
 * @property {{name: string[], value: string[]}} [parts] Its seen and unseen text, if any is unseen.
 * @property {boolean} [hidesContent] It is a frame that no person sees.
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
 * @property {boolean} inButton Whether it is inside a control that has no parts to operate.
 * @property {boolean} inClickable Whether it is inside an element that may tell its parts apart.
 * @property {boolean} inEditor
 * @property {number} depth
 * @property {ListMarkers} markers
 * @property {TableSpans} spans
 * @property {Styles} styles
 * @property {UnseenText} unseen
 * @property {Surface} surface
 * @property {CSSStyleDeclaration} style The computed style of the nearest element.
 * @property {Map<Element, Element>} editors The field of each editor that has been found.
 */

const SKIPPED = new Set(
  "head noscript script style template datalist defs symbol title desc".split(" "),
);
const BUTTON_ROLES = /^(button|checkbox|label|link|radio|slider|switch|textbox)$/;
const MAX_DEPTH = 600;

/**
 * @param {Element} root
 * @returns {Item[]}
 */
export function itemsOf(root) {
  const styles = new Styles();
  const unseen = new UnseenText(styles);
  /** @type {Context} */
  const context = {
    cursor: "auto",
    visible: true,
    clip: "",
    faded: false,
    delegated: false,
    preformatted: false,
    inButton: false,
    inClickable: false,
    inEditor: false,
    depth: 0,
    markers: new ListMarkers(),
    spans: new TableSpans(),
    styles,
    unseen,
    surface: unseen.canvas,
    style: getComputedStyle(root),
    editors: new Map(),
  };
  const flow = new Flow();
  enterRoot(document, context);
  UnseenText.current = unseen;
  try {
    visit(root, flow, context);
  } finally {
    UnseenText.current = undefined;
  }
  return flow.endLine();
}

/** @type {(root: Document | ShadowRoot, context: Context) => void} */
function enterRoot(root, { styles, editors }) {
  styles.add(root);
  for (const [widget, field] of editorsIn(root)) editors.set(widget, field);
}

/** @type {(element: Element, flow: Flow, outer: Context) => void} */
function visit(element, flow, outer) {
  const tag = tagOf(element);
  if (SKIPPED.has(tag)) return;
  if (outer.depth > MAX_DEPTH) return flow.add(unread("depth", element), false);
  const style = getComputedStyle(element);
  const { display } = style;
  if (display === "none") return;
  if (tag === "br") return flow.write(LINE_BREAK, element);
  const role = outer.editors.has(element) ? "textbox" : roleOf(element, tag);
  // An editor's own field is part of the editor's line.
  if (outer.inEditor && role === "textbox" && tag !== "input") return;
  const look = inspect({ element, tag, role, style, display }, outer);
  if (!look) return;

  const isInline = display.startsWith("inline") || display === "contents" || display === "ruby";
  if (tag === "sup" && /\d/.test(flow.lastCharacter) && /^[\d+−-]+$/.test(element.textContent))
    flow.write("^", element);
  if ((!look.role && !look.operated) || !look.isVisible) {
    separate(flow, element, display);
    if (!LEAVES.has(tag)) visitChildren(element, tag, flow, look.context);
    return separate(flow, element, display);
  }

  outer.unseen.remember(element, look.context.surface);
  const inner = new Flow();
  const hasContent = !LEAVES.has(tag) && role !== "iframe" && role !== "document";
  if (hasContent) visitChildren(element, tag, inner, look.context);
  for (const area of areasOf(element)) inner.add(area, false);
  /** @type {Item} */
  const item = { role: look.role, name: "", element, children: inner.endLine() };
  if (display === "list-item") number(item, outer.markers.of(element, style.listStyleType));
  if (role === "iframe") item.hidesContent = outer.unseen.isElementUnseen(element);
  if (role === "row") outer.spans.fill(item);
  const kept = finish(item, look, outer);
  if (look.isStruck && kept[0] === item && item.role !== "deletion") strike(item);

  for (const each of kept) {
    if (each === item || !isInline)
      flow.add(each, each === item ? isInline && !REGIONS.has(look.role) : Boolean(each.joins));
    else if (each.role === "text")
      flow.write(each.joins ? each.name : ` ${each.name}`, each.element);
    else flow.add(each, true);
  }
  if (!isInline) flow.endLine();
}

/**
 * What an element's style makes of it.
 * @typedef {object} Look
 * @property {string} role
 * @property {string} operated How it is operated, if its role does not say so.
 * @property {boolean} isVisible
 * @property {boolean} isStruck
 * @property {Context} context The context of its children.
 */

/**
 * @param {{element: Element, tag: string, role: string, style: CSSStyleDeclaration, display: string}} subject
 * @param {Context} outer
 * @returns {Look | undefined} Nothing if it is concealed with all that is in it.
 */
function inspect({ element, tag, role, style, display }, outer) {
  const { cursor, opacity } = style;
  const mayHaveRareStyle = outer.styles.mayHaveRareStyle(element);
  const isBox = display !== "inline" && display !== "contents";
  const overflow = isBox ? style.overflow : "visible";
  const position = isBox ? style.position : "static";
  const isTransparent = isFaded(element, opacity);
  const mayBeCollapsed = mayHaveRareStyle && display !== "inline";
  if (isConcealed(element, style, { position, isTransparent, mayBeCollapsed })) return undefined;
  const clip = clipOf(element, position, overflow, outer.clip);
  const isPane = overflow !== "visible" && !outer.inEditor && scrolls(element, overflow, tag);
  if (isPane) role ||= "scrollable";
  if (role === "scrollable" || position === "absolute") Refs.scrollers.add(element);
  const isStruck = mayHaveRareStyle && style.textDecorationLine.includes("line-through");
  if (isStruck && (!role || role === "listitem")) role = "deletion";

  const isDrawn = style.visibility === "visible" && !clip;
  let operated = isDrawn && !CONTROLS.has(role) ? operation(element, tag, cursor, outer) : "";
  const inClickable =
    outer.inClickable || (operated === "clickable" && (cursor === "pointer" || !isLarge(element)));
  let { delegated } = outer;
  if (operated === "clickable" && /^(ul|ol|table|tbody)$/.test(tag)) {
    operated = "";
    delegated = !element.querySelector(NATIVE_CONTROLS);
  }
  const faded = (outer.faded || isTransparent) && !CONTROLS.has(role) && !operated;
  const isVisible = isDrawn && !faded;
  const mayHaveNoFontSize = mayHaveRareStyle || !outer.visible;
  const mayBePreformatted = mayHaveRareStyle || outer.preformatted;
  const mayHide = outer.styles.mayHaveHidingStyle(element, mayHaveRareStyle);
  const fontSize = mayHaveNoFontSize ? style.fontSize : "";
  const known = { opacity, position, overflow, fontSize, mayHide };
  const context = {
    ...outer,
    style,
    surface: outer.unseen.surfaceInside(element, style, known, outer.surface),
    cursor,
    visible: isVisible && fontSize !== "0px",
    clip,
    faded,
    delegated,
    preformatted: mayBePreformatted && style.whiteSpaceCollapse !== "collapse",
    inButton: outer.inButton || BUTTON_ROLES.test(operated || role),
    inClickable,
    inEditor: outer.inEditor || outer.editors.has(element),
    depth: outer.depth + 1,
    spans: /^(table|grid|treegrid)$/.test(role) ? new TableSpans() : outer.spans,
  };
  return { role, operated, isVisible, isStruck, context };
}

/** @type {(item: Item, look: Look, outer: Context) => Item[]} */
function finish(item, { role, operated, context }, outer) {
  const field = outer.editors.get(item.element);
  if (field) return [editor(item, field)];
  const isControl = operated ? isWorthOperating(item, context.cursor) : CONTROLS.has(role);
  return isControl ? [control(item, operated)] : content(item, tagOf(item.element));
}

/** @type {(flow: Flow, element: Element, display: string) => void} Marks where a wrapper begins or ends. */
function separate(flow, element, display) {
  if (display === "inline" || display === "contents") flow.markEdge(element);
  else if (display.startsWith("inline") || display === "ruby") flow.write(" ", element);
  else flow.endLine();
}

/** @type {(element: Element, tag: string, flow: Flow, context: Context) => void} */
function visitChildren(element, tag, flow, context) {
  const isClosed = tag === "details" && attribute(element, "open") === null;
  const shadowRoot = shadowRootOf(element);
  if (shadowRoot) enterRoot(shadowRoot, context);
  if (context.visible) writeGenerated(element, "::before", flow, context);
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
      const { data } = child;
      const { unseen, style, surface } = context;
      const isUnseen = /\S/.test(data) && unseen.isUnseen(child, element, style, surface);
      if (context.preformatted || isIndentedCode(data, element))
        flow.writePreformatted(data, element, isUnseen);
      else flow.write(data, element, isUnseen);
    }
  }
  if (context.visible) writeGenerated(element, "::after", flow, context);
}

/** @type {(element: Element, part: "::before" | "::after", flow: Flow, context: Context) => void} */
function writeGenerated(element, part, flow, { styles, unseen, surface }) {
  const text = styles.generatedText(element, part);
  if (text) flow.write(text, element, unseen.isGeneratedUnseen(element, part, surface));
}

/** @type {(text: string, element: Element) => boolean} Whether no-break spaces indent code. */
function isIndentedCode(text, element) {
  return text.startsWith("\u00a0") && /mono|courier/i.test(getComputedStyle(element).fontFamily);
}

/**
 * An item that the host turns into a remark, so that nothing is left out in silence.
 * @type {(reason: "depth" | "error", element: Element) => Item}
 */
function unread(reason, element) {
  return { role: "unread", name: reason, element, children: [] };
}

/** @param {Item} item An item whose text is struck through, and whose role does not say so. */
function strike(item) {
  if (item.role === "cell" && !item.operable)
    item.children = [{ ...item, role: "deletion", children: item.children }];
  else item.states = [...(item.states ?? []), "struck"];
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
