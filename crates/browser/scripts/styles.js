// Finds the elements that a page's style sheets give text, a pointer, a hover menu or a rare style.
//
// Computed styles cannot tell an element's own cursor from an inherited one, or say what would happen
// on hover. Asking every element for its `::before` and `::after` would double the time of a snapshot.

import { is, rootOf, shadowRootOf, tidy } from "./dom.js";

/** @typedef {"generated" | "pointed" | "pointedOnHover" | "hoverTriggers" | "unusual"} Kind */
/** @typedef {{length: number, imports: CSSImportRule[], selectors: [Kind, string][]}} SheetSummary */

/** Generated content without any of these characters is only decoration. */
const MEANINGFUL = /[\p{L}\p{N}\p{Sc}%*✓✔✗✘★▲▼↑↓+−-]/u;
const BEFORE_OR_AFTER = /::?(before|after)\b/;
const HOVER = /(?<!\\)(:not\(:hover\)|:hover)/;
const REVEALING_PROPERTIES = ["display", "visibility", "max-height", "left"];

/** These properties more often animate a picture, so they count only for a box with links or items. */
const ANIMATING_PROPERTIES = ["opacity", "height", "transform", "scale", "clip-path"];

/** These values are rare, and slow to ask every element for. */
const UNUSUAL_VALUES = Object.entries({
  "text-decoration": /line-through|var\(/,
  "text-decoration-line": /line-through|var\(/,
  transform: /scale|matrix|var\(/,
  "content-visibility": /./,
  "font-size": /^0(?![.\d])|var\(/,
  font: /var\(/,
  "white-space": /pre|break|var\(/,
  "white-space-collapse": /pre|break|var\(/,
});

/** These elements can have such a value without a rule of the page's. */
const UNUSUAL_ELEMENTS =
  "[style], [hidden], [font-size], [transform], s, strike, del, pre, xmp, listing, plaintext, textarea";

const summaries = /** @type {WeakMap<CSSStyleSheet, SheetSummary>} */ (new WeakMap());

/** The host's copies of the sheets that no script may read, by URL. A null has been asked for. */
const sheetCopies = /** @type {Map<string, CSSStyleSheet | null>} */ (new Map());

/** What the style sheets say during one reading. */
export class Styles {
  /** Elements that may have text in `::before` or `::after`. */
  generated = /** @type {Set<Element>} */ (new Set());
  /** These selectors give the pointer cursor. Few elements are asked, so none is looked up early. */
  #pointed = /** @type {Map<Document | ShadowRoot, string[]>} */ (new Map());
  pointedOnHover = /** @type {Set<Element>} */ (new Set());
  /** Elements that reveal others while the pointer is on them. */
  hoverTriggers = /** @type {Set<Element>} */ (new Set());
  /** Elements that may have one of `UNUSUAL_VALUES`. */
  unusual = /** @type {Set<Element>} */ (new Set());
  /** Rules can reach across a shadow root's edge, where no query finds their elements. */
  #hasShadowRoots = false;
  /** If a sheet could not be read, any element may have generated text. */
  isIncomplete = false;

  /** @param {Document | ShadowRoot} root */
  add(root) {
    if (root instanceof ShadowRoot) this.generated.add(root.host);
    this.#hasShadowRoots ||= root instanceof ShadowRoot;
    for (const element of root.querySelectorAll(UNUSUAL_ELEMENTS)) this.unusual.add(element);
    for (const { effect } of root instanceof Document ? root.getAnimations() : []) {
      if (effect instanceof KeyframeEffect && effect.target) this.unusual.add(effect.target);
    }
    const pointed = /** @type {string[]} */ ([]);
    this.#pointed.set(root, pointed);
    for (const sheet of sheetsOf([...root.styleSheets, ...root.adoptedStyleSheets])) {
      const summary = summaryOf(sheet);
      this.isIncomplete ||= !summary;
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
  mayBeUnusual(element) {
    if (this.isIncomplete || this.#hasShadowRoots) return true;
    return this.unusual.has(element) || Boolean(shadowRootOf(element));
  }

  /**
   * @param {Element} element
   * @param {"::before" | "::after"} part
   * @returns {string} The text that the page draws there.
   */
  generatedText(element, part) {
    if (!this.isIncomplete && !this.generated.has(element)) return "";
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

/** @returns {string[]} The URLs of the document's sheets that only the host can read, once each. */
export function unreadSheets() {
  const urls = [];
  for (const sheet of sheetsOf([...document.styleSheets])) {
    if (!sheet.href || sheetCopies.has(sheet.href) || summaryOf(sheet)) continue;
    sheetCopies.set(sheet.href, null);
    urls.push(sheet.href);
  }
  return urls;
}

/** @type {(url: string, text: string) => void} */
export function learnSheet(url, text) {
  const copy = new CSSStyleSheet();
  copy.replaceSync(text.replace(/@import\s+(url\([^)]*\)|"[^"]*"|'[^']*')[^;]*;/g, ""));
  sheetCopies.set(url, copy);
}

/** @type {(sheets: CSSStyleSheet[]) => CSSStyleSheet[]} These sheets, and those that they import. */
function sheetsOf(sheets) {
  return sheets.flatMap((sheet) => {
    if (sheet.disabled) return [];
    const imported = summaryOf(sheet)?.imports.flatMap((rule) => rule.styleSheet ?? []) ?? [];
    return [sheet, ...sheetsOf(imported)];
  });
}

/** @type {(sheet: CSSStyleSheet) => SheetSummary | undefined} */
function summaryOf(sheet) {
  let rules;
  try {
    rules = (sheetCopies.get(sheet.href ?? "") ?? sheet).cssRules;
  } catch {
    // The sheet is from another origin.
    return undefined;
  }
  let summary = summaries.get(sheet);
  if (summary?.length !== rules.length) {
    summary = { length: rules.length, imports: [], selectors: [] };
    summarize(rules, "", summary);
    summary.selectors = joined(summary.selectors);
    summaries.set(sheet, summary);
  }
  return summary;
}

/**
 * One query for each kind is much quicker than one for each selector.
 * @type {(selectors: [Kind, string][]) => [Kind, string][]}
 */
function joined(selectors) {
  const valid = selectors.filter(([, one]) => CSS.supports(`selector(${one})`));
  const kinds = [...Map.groupBy(valid, ([kind]) => kind)];
  return kinds.map(([kind, group]) => [kind, group.map(([, one]) => one).join()]);
}

/** @type {(rules: CSSRuleList, outerSelector: string, summary: SheetSummary) => void} */
function summarize(rules, outerSelector, summary) {
  for (const rule of rules) {
    if (rule instanceof CSSImportRule) summary.imports.push(rule);
    if (rule instanceof CSSKeyframesRule) continue;
    const selector =
      rule instanceof CSSStyleRule
        ? rule.selectorText.replace(/(?<!\\)&/g, () => `:is(${outerSelector || "*"})`)
        : outerSelector;
    if (selector && "style" in rule && rule.style instanceof CSSStyleDeclaration)
      summary.selectors.push(...classify(selector, rule.style));
    if ("cssRules" in rule && rule.cssRules instanceof CSSRuleList)
      summarize(rule.cssRules, selector, summary);
  }
}

/** @type {(selectorList: string, style: CSSStyleDeclaration) => [Kind, string][]} */
function classify(selectorList, style) {
  const content = BEFORE_OR_AFTER.test(selectorList) ? style.content : "";
  const generates = !/^(none|normal|url\(.*)$/.test(content) && MEANINGFUL.test(content);
  const points = style.cursor === "pointer";
  const setsOnHover = (/** @type {string[]} */ names) =>
    HOVER.test(selectorList) && names.some((name) => style.getPropertyValue(name));
  const reveals = setsOnHover(REVEALING_PROPERTIES);
  const animates = setsOnHover(ANIMATING_PROPERTIES);
  const isUnusual = UNUSUAL_VALUES.some(([name, value]) =>
    value.test(style.getPropertyValue(name)),
  );
  if (!generates && !points && !reveals && !animates && !isUnusual) return [];

  const found = /** @type {[Kind, string][]} */ ([]);
  for (const selector of selectorList.split(/,\s*(?![^([]*[)\]])/)) {
    if (generates && BEFORE_OR_AFTER.test(selector))
      found.push(["generated", selector.replace(BEFORE_OR_AFTER, ":where(*)")]);
    if (selector.includes("::")) continue;
    if (isUnusual) found.push(["unusual", selector]);
    if (points && HOVER.test(selector))
      found.push(["pointedOnHover", selector.replace(HOVER, ":where(*)")]);
    else if (points) found.push(["pointed", selector]);
    const trigger = (reveals || animates) && hoverTriggerIn(selector, reveals ? "" : " :is(a, li)");
    if (trigger) found.push(["hoverTriggers", trigger]);
  }
  return found;
}

/**
 * Turns `li:hover > ul` into `li:has(> ul)`. `inside` selects what the revealed box must contain.
 * @type {(selector: string, inside: string) => string | undefined}
 */
function hoverTriggerIn(selector, inside) {
  // Tailwind writes `.group:hover .menu` as `.menu:is(.group:hover *)`.
  const [trigger, , rest] = selector.replace(/^(.*):is\((.*:hover) \*\)$/, "$2 $1").split(HOVER);
  const [, sameCompound, revealed] = /^(\S*) (.+)$/.exec(rest ?? "") ?? [];
  return revealed && `${trigger}${sameCompound}:has(${revealed}${inside})`;
}

/** @type {(content: string) => string} The quoted parts of a CSS value, joined. */
function stringsIn(content) {
  const strings = [...content.matchAll(/"((?:[^"\\]|\\.)*)"/g)].map(([, inside]) => inside);
  return strings.join("").replace(/\\(?:([0-9a-f]{1,6}) ?|(.))/g, (_, hex, literal) => {
    return literal ?? String.fromCodePoint(parseInt(hex, 16));
  });
}
