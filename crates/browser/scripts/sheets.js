// Reads a page's style sheets, and sorts their selectors by what a snapshot needs to know of them.

/** @typedef {"generated" | "pointed" | "pointedOnHover" | "hoverTriggers" | "withRareStyle" | "hiding"} Kind */
/** @typedef {{length: number, imports: CSSImportRule[], selectors: [Kind, string][]}} SheetSummary */

/** Generated content without any of these characters is only decoration. */
export const MEANINGFUL = /[\p{L}\p{N}\p{Sc}%*✓✔✗✘★▲▼↑↓+−-]/u;
const BEFORE_OR_AFTER = /::?(before|after)\b/;
const HOVER = /(?<!\\)(:not\(:hover\)|:hover)/;
const REVEALING_PROPERTIES = ["display", "visibility", "max-height", "left"];

/** These properties more often animate a picture, so they count only for a box with links or items. */
const ANIMATING_PROPERTIES = ["opacity", "height", "transform", "scale", "clip-path"];

/** These values are rare, and slow to ask every element for. */
const RARE_VALUES = Object.entries({
  "text-decoration": /line-through|var\(/,
  "text-decoration-line": /line-through|var\(/,
  transform: /scale|matrix|var\(/,
  "content-visibility": /./,
  "font-size": /^(0(?!\.[6-9]\d*r?em)|[1-5](\.\d+)?p[xt]|[1-5]?\d(\.\d+)?%)|\(/,
  font: /var\(/,
  "white-space": /pre|break|var\(/,
  "white-space-collapse": /pre|break|var\(/,
});

/** Such a length can move a box off the page. */
const FAR = /-\d{3}|-\d\d(r?em|%|v)|\d{4}(?<!\.\d+)|\d{3}(r?em|v)|^var\(/;

/** These values can scale a text down, clip it or move it away. */
const HIDING_VALUES = Object.entries({
  transform: new RegExp(`scale[^)]*\\b0\\.[0-4]|matrix|rotate[XY]|${FAR.source}`),
  scale: /^0|var\(/,
  zoom: /^0|%|var\(/,
  filter: /opacity/,
  clip: /rect|var\(/,
  "clip-path": /\(/,
  "text-indent": /-|\d{3}|var\(/,
  translate: FAR,
  "margin-left": FAR,
  "margin-top": FAR,
  "margin-inline-start": FAR,
  "inset-inline-start": FAR,
  left: FAR,
  right: FAR,
  top: FAR,
  bottom: FAR,
});

const summaries = /** @type {WeakMap<CSSStyleSheet, SheetSummary>} */ (new WeakMap());

/** The host's copies of the sheets that no script may read, by URL. A null has been asked for. */
const sheetCopies = /** @type {Map<string, CSSStyleSheet | null>} */ (new Map());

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
export function sheetsOf(sheets) {
  return sheets.flatMap((sheet) => {
    if (sheet.disabled) return [];
    const imported = summaryOf(sheet)?.imports.flatMap((rule) => rule.styleSheet ?? []) ?? [];
    return [sheet, ...sheetsOf(imported)];
  });
}

/** @type {(sheet: CSSStyleSheet) => SheetSummary | undefined} */
export function summaryOf(sheet) {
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
  const hasRareValue = RARE_VALUES.some(([name, value]) =>
    value.test(style.getPropertyValue(name)),
  );
  const hides = HIDING_VALUES.some(([name, value]) => value.test(style.getPropertyValue(name)));
  if (!generates && !points && !reveals && !animates && !hasRareValue && !hides) return [];

  const found = /** @type {[Kind, string][]} */ ([]);
  for (const selector of selectorList.split(/,\s*(?![^([]*[)\]])/)) {
    if (generates && BEFORE_OR_AFTER.test(selector))
      found.push(["generated", selector.replace(BEFORE_OR_AFTER, ":where(*)")]);
    if (selector.includes("::")) continue;
    if (hasRareValue) found.push(["withRareStyle", selector]);
    if (hides) found.push(["hiding", selector]);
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
