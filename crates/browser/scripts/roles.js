// Computes an element's role.

import { attribute, is, lineage } from "./dom.js";
import { hasEditContext } from "./editors.js";

/** @type {(names: string) => Set<string>} */
const setOf = (names) => new Set(names.split(" "));

/** Roles that a person operates. */
export const CONTROLS = setOf(
  "button checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option radio " +
    "scrollbar searchbox slider spinbutton switch tab textbox treeitem clickable draggable " +
    "hoverable",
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

/** Elements whose children are not drawn. */
export const LEAVES = setOf(
  "audio canvas embed frame iframe img input meter progress select textarea video",
);

const OTHERS = setOf(
  "alert blockquote cell columnheader gridcell heading img list listitem meter progressbar row rowheader status",
);

const ROLE_DEPENDS_ON_ATTRIBUTES = setOf("embed iframe input object select");

const KNOWN_ROLES = new Set([...CONTROLS, ...REGIONS, ...NAMED_GROUPS, ...OTHERS]);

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
    strike: "deletion",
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

/**
 * @param {Element} element
 * @param {string} tag
 * @returns {string} Its role, or "" for a mere wrapper.
 */
export function roleOf(element, tag) {
  const roles = attribute(element, "role");
  if (roles === null) return nativeRole(element, tag);
  const [stated] = roles.trim().toLowerCase().split(/\s+/);
  if (KNOWN_ROLES.has(stated) && stated !== "iframe" && TAGS[tag] !== "iframe")
    return /cell|header/.test(stated) ? "cell" : stated;
  const role = nativeRole(element, tag);
  const isDisowned = (stated === "none" || stated === "presentation") && role !== "iframe";
  return isDisowned && !CONTROLS.has(role) ? "" : role;
}

/** @type {(element: Element, tag: string) => string} */
function nativeRole(element, tag) {
  if (tag === "a") return is(element, ":any-link") ? "link" : "";
  if (tag === "details" && !element.querySelector(":scope > summary")) return "button";
  const special = ROLE_DEPENDS_ON_ATTRIBUTES.has(tag) && roleByAttributes(element);
  if (special) return special;
  const editable = attribute(element, "contenteditable");
  if (editable !== null && /^(|true|plaintext-only)$/i.test(editable)) return "textbox";
  if ((tag === "body" && document.designMode === "on") || hasEditContext(element)) return "textbox";
  if (tag === "header" || tag === "footer") {
    const isOwn = is(element, ":is(article, aside, main, nav, section) *");
    return isOwn ? "" : tag === "header" ? "banner" : "contentinfo";
  }
  return TAGS[tag] ?? "";
}

/** @type {(element: Element) => string | undefined} */
function roleByAttributes(element) {
  if (element instanceof HTMLInputElement) return INPUTS[element.type] ?? "textbox";
  if (element instanceof HTMLSelectElement)
    return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (documentUrlOf(element)) return "document";
  if (element instanceof HTMLObjectElement && element.contentWindow) return "iframe";
  if (element instanceof HTMLEmbedElement && !/^(audio|image|video)\//.test(element.type))
    return "iframe";
  return undefined;
}

/** @type {(element: Element) => string | undefined} The URL of the PDF or Office file that it shows. */
export function documentUrlOf(element) {
  if (element === document.documentElement)
    return document.contentType === "application/pdf" ? location.href : undefined;
  const source = attribute(element, element instanceof HTMLObjectElement ? "data" : "src");
  const url = source ? URL.parse(source, document.baseURI) : null;
  const isDocument =
    /pdf|officedocument/.test(attribute(element, "type") ?? "") ||
    /^application\/pdf|\.(pdf|docx|xlsx)$/i.test(url?.pathname ?? "");
  return isDocument ? url?.href : undefined;
}

/**
 * A click on a link or a button inside a label does not reach the label's control.
 * @param {Element} element
 * @returns {HTMLElement | undefined} The control that a label, or anything in one, stands for.
 */
export function labelledControl(element) {
  const nearest = lineage(element).find((outer) => is(outer, "label, a[href], button, summary"));
  return nearest instanceof HTMLLabelElement ? (nearest.control ?? undefined) : undefined;
}
