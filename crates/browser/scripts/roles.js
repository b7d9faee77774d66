// Computes an element's role and its states.

import { attribute, bound, is, lineage, tagOf, tidy } from "./dom.js";

/** @type {(names: string) => Set<string>} */
const setOf = (names) => new Set(names.split(" "));

/** Roles that a person operates. */
export const CONTROLS = setOf(
  "button checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option radio " +
    "scrollbar searchbox slider spinbutton switch tab textbox treeitem clickable draggable",
);

/** Controls whose content is their value, not their name. */
export const FIELDS = setOf("combobox listbox scrollbar searchbox slider spinbutton textbox");

/** Regions that are worth a line and a ref whenever they hold anything. */
export const REGIONS = setOf(
  "alertdialog banner complementary contentinfo dialog grid iframe main navigation search table " +
    "tabpanel tree treegrid scrollable",
);

/** Groupings that are worth a line only if they have a name. */
export const NAMED_GROUPS = setOf(
  "article figure form group menu menubar radiogroup region tablist toolbar",
);

const OTHERS = setOf(
  "alert blockquote cell columnheader gridcell heading img list listitem meter progressbar row rowheader status",
);

/** @type {Record<string, string>} */
const TAGS = Object.setPrototypeOf(
  {
    article: "article",
    aside: "complementary",
    audio: "audio",
    blockquote: "blockquote",
    button: "button",
    canvas: "canvas",
    del: "deletion",
    dialog: "dialog",
    embed: "embed",
    fieldset: "group",
    figure: "figure",
    form: "form",
    frame: "iframe",
    h1: "heading",
    h2: "heading",
    h3: "heading",
    h4: "heading",
    h5: "heading",
    h6: "heading",
    iframe: "iframe",
    img: "img",
    li: "listitem",
    main: "main",
    meter: "meter",
    nav: "navigation",
    option: "option",
    pre: "code",
    progress: "progressbar",
    s: "deletion",
    search: "search",
    section: "region",
    summary: "button",
    svg: "img",
    table: "table",
    td: "cell",
    textarea: "textbox",
    th: "cell",
    tr: "row",
    video: "video",
  },
  null,
);

/** @type {Record<string, string>} */
const INPUTS = {
  button: "button",
  checkbox: "checkbox",
  file: "button",
  image: "button",
  number: "spinbutton",
  radio: "radio",
  range: "slider",
  reset: "button",
  search: "searchbox",
  submit: "button",
};

/** Fields that have been password fields, and may be shown as plain text now. */
const secrets = /** @type {WeakSet<Element>} */ (new WeakSet());

/** What they have held, in case the page copies it into a plain field. */
const secretValues = /** @type {Set<string>} */ (new Set());
const MAX_SECRETS = 1000;

const MAX_VALUE = 2000;

/**
 * @param {Element} element
 * @param {string} tag
 * @returns {string} Its role, or "" for a mere wrapper.
 */
export function roleOf(element, tag) {
  const stated = attribute(element, "role")?.trim().toLowerCase().split(/\s+/)[0] ?? "";
  if ([CONTROLS, REGIONS, NAMED_GROUPS, OTHERS].some((known) => known.has(stated))) {
    if (stated !== "iframe" && TAGS[tag] !== "iframe")
      return /cell|header/.test(stated) ? "cell" : stated;
  }
  const role = nativeRole(element, tag);
  const isDisowned = (stated === "none" || stated === "presentation") && role !== "iframe";
  return isDisowned && !CONTROLS.has(role) ? "" : role;
}

/** @type {(element: Element, tag: string) => string} */
function nativeRole(element, tag) {
  if (tag === "details" && !element.querySelector(":scope > summary")) return "button";
  if (element instanceof HTMLObjectElement && element.contentWindow) return "iframe";
  if (element instanceof HTMLEmbedElement && !/^(audio|image|video)\//.test(element.type))
    return "iframe";
  if (tag === "a") return is(element, ":any-link") ? "link" : "";
  if (element instanceof HTMLInputElement) return INPUTS[element.type] ?? "textbox";
  if (element instanceof HTMLSelectElement)
    return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (/^(|true|plaintext-only)$/i.test(attribute(element, "contenteditable") ?? "false"))
    return "textbox";
  if (tag === "body" && document.designMode === "on") return "textbox";
  if (tag === "header" || tag === "footer") {
    const isOwn = is(element, ":is(article, aside, main, nav, section) *");
    return isOwn ? "" : tag === "header" ? "banner" : "contentinfo";
  }
  return TAGS[tag] ?? "";
}

/** @type {(element: Element) => boolean} */
export function isDisabled(element) {
  return is(
    element,
    ':disabled, [inert], [inert] *, [aria-disabled="true"], [aria-disabled="true"] *',
  );
}

/** @type {(element: Element) => boolean | "mixed"} */
export function isChecked(element) {
  if (element instanceof HTMLInputElement) return element.indeterminate ? "mixed" : element.checked;
  const stated = attribute(element, "aria-checked") ?? attribute(element, "aria-pressed");
  return stated === "mixed" ? stated : stated === "true";
}

/** @type {(field: Element) => void} Has its value never be shown. */
export function markSecret(field) {
  secrets.add(field);
}

/** @type {(element: Element) => boolean} */
export function isSecret(element) {
  if (!(element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement))
    return false;
  const isMasked = getComputedStyle(element).getPropertyValue("-webkit-text-security") !== "none";
  if (element.type === "password" || isMasked || /password/.test(element.autocomplete))
    secrets.add(element);
  if (!secrets.has(element)) return secretValues.has(element.value);
  if (element.value.length > 3 && secretValues.size < MAX_SECRETS) secretValues.add(element.value);
  return true;
}

/**
 * @param {Element} element
 * @param {string} role
 * @returns {string[]} Words from a fixed list, and numbers: nothing that the page wrote.
 */
export function statesOf(element, role) {
  const states = /** @type {string[]} */ ([]);
  const aria = (/** @type {string} */ name) => attribute(element, `aria-${name}`);
  if (role === "heading") {
    return [`level=${Math.min(Math.max(parseInt(aria("level") ?? tagOf(element)[1]) || 2, 1), 9)}`];
  }
  if (role.endsWith("dialog")) return is(element, ':modal, [aria-modal="true"]') ? ["modal"] : [];
  if (!CONTROLS.has(role)) return states;

  if (element instanceof HTMLInputElement) {
    if (isSecret(element)) states.push("password", ...(element.value ? ["filled"] : []));
    else if (/^(color|date|datetime-local|file|month|time|week)$/.test(element.type))
      states.push(element.type);
  }
  const checked = isChecked(element);
  if (checked) states.push(checked === "mixed" ? "mixed" : aria("pressed") ? "pressed" : "checked");
  const expanded = tagOf(element) === "summary" ? `${is(element, "[open] > *")}` : aria("expanded");
  if (expanded === "true" || expanded === "false")
    states.push(expanded === "true" ? "expanded" : "collapsed");
  if (aria("selected") === "true") states.push("selected");
  if ((aria("current") ?? "false") !== "false") states.push("current");
  if (isDisabled(element)) states.push("disabled");
  if (FIELDS.has(role)) {
    if (is(element, '[readonly], [aria-readonly="true"]')) states.push("readonly");
    if (is(element, '[required], [aria-required="true"]')) states.push("required");
    if (is(element, ':user-invalid, [aria-invalid="true"]')) states.push("invalid");
  }
  if (role !== "draggable" && attribute(element, "draggable") === "true") states.push("draggable");
  return states;
}

/**
 * @param {Element} element
 * @param {string} role
 * @returns {string} What a field holds, unless that is secret.
 */
export function valueOf(element, role) {
  if (element instanceof HTMLSelectElement) {
    return [...element.selectedOptions].map((option) => tidy(option.label)).join(", ");
  }
  if (element instanceof HTMLInputElement && element.type === "file") {
    return [...(element.files ?? [])].map((file) => file.name).join(", ");
  }
  if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) {
    return FIELDS.has(role) && !isSecret(element) ? bound(element.value, MAX_VALUE) : "";
  }
  if (element instanceof HTMLProgressElement || element instanceof HTMLMeterElement) {
    return `${element.value}/${element.max}`;
  }
  return attribute(element, "aria-valuetext") ?? attribute(element, "aria-valuenow") ?? "";
}

/**
 * @param {Element} element
 * @returns {HTMLElement | undefined} The control that a label, or anything in one, stands for.
 */
export function labelledControl(element) {
  const label = lineage(element).find((outer) => outer instanceof HTMLLabelElement);
  return /** @type {HTMLLabelElement | undefined} */ (label)?.control ?? undefined;
}
