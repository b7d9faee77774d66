// Reads the DOM in ways that a page cannot tamper with, and sees it as it is drawn.
//
// These scripts run in an isolated world, whose prototypes the page cannot touch. A form's fields
// still shadow the form's own properties there, so a form is read through the prototypes.

/**
 * @template T
 * @template {keyof T} K
 * @param {T} prototype
 * @param {K} name
 * @returns {(self: T) => T[K]}
 */
function getter(prototype, name) {
  const { get } = /** @type {{get: () => T[K]}} */ (
    Object.getOwnPropertyDescriptor(prototype, name)
  );
  return (self) => get.call(self);
}

export const firstChild = getter(Node.prototype, "firstChild");
export const nextSibling = getter(Node.prototype, "nextSibling");
export const previousSibling = getter(Node.prototype, "previousSibling");
const parentNode = getter(Node.prototype, "parentNode");
export const isConnected = getter(Node.prototype, "isConnected");
export const tagOf = getter(Element.prototype, "localName");
export const scrollTopOf = getter(Element.prototype, "scrollTop");
const openRoot = getter(Element.prototype, "shadowRoot");
const assignedSlot = getter(Element.prototype, "assignedSlot");
const { getAttribute, hasAttributes, getBoundingClientRect, matches, checkVisibility } =
  Element.prototype;

/** @type {(element: Element, name: string) => string | null} */
export const attribute = (element, name) => getAttribute.call(element, name);
/** @type {(element: Element) => boolean} */
export const isPlain = (element) => !hasAttributes.call(element);
/** @type {(element: Element) => DOMRect} */
export const boxOf = (element) => getBoundingClientRect.call(element);
/** @type {(element: Element, selector: string) => boolean} */
export const is = (element, selector) => matches.call(element, selector);
/** @type {(element: Element) => Document | ShadowRoot} */
export const rootOf = (element) =>
  /** @type {Document} */ (Node.prototype.getRootNode.call(element));

/** Closed shadow roots by their host, which only the host side can find. */
export const closedRoots = /** @type {WeakMap<Element, ShadowRoot>} */ (new WeakMap());

/** Elements with a listener for clicks or drags, which only the host side can find. */
export const listened = /** @type {WeakSet<Element>} */ (new WeakSet());

/** @type {(element: Element) => ShadowRoot | undefined} Its shadow root, whether open or closed. */
export const shadowRootOf = (element) => openRoot(element) ?? closedRoots.get(element);

/**
 * The nodes that are drawn as an element's children.
 * @param {Element} element
 * @returns {Node[]}
 */
export function childrenOf(element) {
  if (element instanceof HTMLSlotElement && element.assignedNodes().length > 0) {
    return element.assignedNodes();
  }
  const children = [];
  const holder = shadowRootOf(element) ?? element;
  for (let child = firstChild(holder); child; child = nextSibling(child)) children.push(child);
  return children;
}

/**
 * The element that a node is drawn inside.
 * @param {Node} node
 * @returns {Element | null}
 */
export function parentOf(node) {
  const parent = (node instanceof Element && assignedSlot(node)) || parentNode(node);
  if (parent instanceof ShadowRoot) return parent.host;
  return parent instanceof Element ? parent : null;
}

/**
 * @param {Element | null} element
 * @returns {Generator<Element>} The element, and then everything that it is drawn inside.
 */
export function* lineage(element) {
  for (; element; element = parentOf(element)) yield element;
}

/**
 * @param {Element} element
 * @returns {boolean} Whether it is drawn and has a size. It may be transparent.
 */
export function isShown(element) {
  const { width, height } = boxOf(element);
  return width > 0 && height > 0 && checkVisibility.call(element, { visibilityProperty: true });
}

/**
 * The topmost element at a point, inside shadow roots too.
 * @param {number} x
 * @param {number} y
 * @returns {Element | null}
 */
export function elementAt(x, y) {
  let element = Document.prototype.elementFromPoint.call(document, x, y);
  while (element) {
    const inner = shadowRootOf(element)?.elementFromPoint(x, y);
    if (!inner || inner === element) break;
    element = inner;
  }
  return element;
}

/** @returns {Element | null} The focused element, inside shadow roots too. */
export function focusedElement() {
  let element = document.activeElement;
  while (element) {
    const inner = shadowRootOf(element)?.activeElement;
    if (!inner) break;
    element = inner;
  }
  return element;
}

/**
 * One line, without the glyphs of icon fonts and other invisible characters.
 * @param {string} text
 * @returns {string}
 */
export function tidy(text) {
  return text
    .replace(/[\u00ad\u200b\ue000-\uf8ff]/g, "")
    .replace(/\s+/g, " ")
    .trim();
}

/** How many characters `bound` keeps beyond those that the host will show. */
const MARGIN = 32;

/**
 * Bounds a text of which the host shows `length` characters. The host makes that cut itself, after
 * it has masked secrets, and the margin leaves it enough of one to recognise.
 * @param {string} text
 * @param {number} length
 * @returns {string}
 */
export function bound(text, length) {
  // The host counts code points, each of which may take two units here.
  const most = 2 * (length + MARGIN);
  return text.length > most ? `${text.slice(0, most)}…` : text;
}
