// Finds the elements that a page's style sheets give text, a pointer, a hover menu or a rare style.
//
// Computed styles cannot tell an element's own cursor from an inherited one, or say what would happen
// on hover. Asking every element for its `::before` and `::after` would double the time of a snapshot.

import { attribute, is, rootOf, shadowRootOf, tidy } from "./dom.js";
import { MEANINGFUL, sheetsOf, summaryOf } from "./sheets.js";

/** These elements can have one of `RARE_VALUES` without a rule of the page's. */
const ELEMENTS_WITH_RARE_STYLE =
  "[style], [hidden], [font-size], [transform], s, strike, del, pre, xmp, listing, plaintext, textarea";

/** A `style` attribute that has none of these words cannot shrink, clip or move a text. */
const HIDING_PROPERTIES =
  /trans|scale|zoom|filter|clip|indent|margin|inset|left|right|top|bottom|\\/i;

/** What the style sheets say during one reading. */
export class Styles {
  /** Elements that may have text in `::before` or `::after`. */
  generated = /** @type {Set<Element>} */ (new Set());
  /** These selectors give the pointer cursor. Few elements are asked, so none is looked up early. */
  #pointed = /** @type {Map<Document | ShadowRoot, string[]>} */ (new Map());
  pointedOnHover = /** @type {Set<Element>} */ (new Set());
  /** Elements that reveal others while the pointer is on them. */
  hoverTriggers = /** @type {Set<Element>} */ (new Set());
  /** Elements that may have one of `RARE_VALUES`. */
  withRareStyle = /** @type {Set<Element>} */ (new Set());
  /** Elements that may have one of `HIDING_VALUES`. */
  hiding = /** @type {Set<Element>} */ (new Set());
  /** Rules can reach across a shadow root's edge, where no query finds their elements. */
  #hasShadowRoots = false;
  /** If a sheet could not be read, any element may have generated text. */
  hasUnreadSheet = false;

  /** @param {Document | ShadowRoot} root */
  add(root) {
    if (root instanceof ShadowRoot) {
      this.generated.add(root.host);
      // No query finds the elements that `::slotted()` and `::part()` select.
      for (const element of [...root.host.children, ...root.querySelectorAll("[part]")])
        this.hiding.add(element);
    }
    this.#hasShadowRoots ||= root instanceof ShadowRoot;
    for (const element of root.querySelectorAll(ELEMENTS_WITH_RARE_STYLE)) {
      this.withRareStyle.add(element);
      const isStyled = HIDING_PROPERTIES.test(attribute(element, "style") ?? "");
      if (isStyled || element instanceof SVGElement) this.hiding.add(element);
    }
    for (const { effect } of root instanceof Document ? root.getAnimations() : []) {
      if (!(effect instanceof KeyframeEffect) || !effect.target) continue;
      this.withRareStyle.add(effect.target);
      this.hiding.add(effect.target);
    }
    const pointed = /** @type {string[]} */ ([]);
    this.#pointed.set(root, pointed);
    for (const sheet of sheetsOf([...root.styleSheets, ...root.adoptedStyleSheets])) {
      const summary = summaryOf(sheet);
      this.hasUnreadSheet ||= !summary;
      for (const [kind, selector] of summary?.selectors ?? []) {
        if (kind === "pointed") pointed.push(selector);
        else for (const element of root.querySelectorAll(selector)) this[kind].add(element);
      }
    }
  }

  /** @type {(element: Element) => boolean} */
  hasPointerRule(element) {
    return Boolean(this.#pointed.get(rootOf(element))?.some((selector) => is(element, selector)));
  }

  /** @type {(element: Element) => boolean} */
  mayHaveRareStyle(element) {
    if (this.hasUnreadSheet || this.#hasShadowRoots) return true;
    return this.withRareStyle.has(element) || Boolean(shadowRootOf(element));
  }

  /** @type {(element: Element, mayBeHost: boolean) => boolean} */
  mayHaveHidingStyle(element, mayBeHost) {
    if (this.hasUnreadSheet || this.hiding.has(element)) return true;
    return mayBeHost && Boolean(shadowRootOf(element));
  }

  /**
   * @param {Element} element
   * @param {"::before" | "::after"} part
   * @returns {string} The text that the page draws there.
   */
  generatedText(element, part) {
    if (!this.hasUnreadSheet && !this.generated.has(element)) return "";
    const style = getComputedStyle(element, part);
    if (!style.content.includes('"') || style.display === "none") return "";
    if (style.visibility !== "visible" || style.opacity === "0") return "";
    const [drawn, alternative] = style.content
      .replace(/url\(".*?"\)/g, "")
      .split(/(?:^| )\/ (?=")/);
    const text = stringsIn(alternative ?? "") || stringsIn(drawn);
    if (!MEANINGFUL.test(tidy(text))) return "";
    return style.display === "inline" && !isSpaced(style) ? text : ` ${text} `;
  }
}

/** @type {(style: CSSStyleDeclaration) => boolean} Whether a margin or padding is beside it. */
export function isSpaced({ marginLeft, marginRight, paddingLeft, paddingRight }) {
  return [marginLeft, marginRight, paddingLeft, paddingRight].some((gap) => parseFloat(gap) >= 2);
}

/** @type {(content: string) => string} The quoted parts of a CSS value, joined. */
function stringsIn(content) {
  const strings = [...content.matchAll(/"((?:[^"\\]|\\.)*)"/g)].map(([, inside]) => inside);
  return strings.join("").replace(/\\(?:([0-9a-f]{1,6}) ?|(.))/g, (_, hex, literal) => {
    return literal ?? String.fromCodePoint(parseInt(hex, 16));
  });
}
