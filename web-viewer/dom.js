// Builds and finds elements. Strings only ever become text.

/** Outlines on a grid of 24. */
const ICONS = {
  activity: "M3 12h4l3-7 4 14 3-7h4",
  back: "M19 12H5m6-6-6 6 6 6",
  blocked: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18ZM5.6 5.6l12.8 12.8",
  check: "m5 12.5 4.5 4.5L19 7.5",
  click: "m6 4 13 7-5.5 2L11 19Z",
  close: "m6 6 12 12M18 6 6 18",
  copy: "M9 9h11v11H9ZM5 15H4V4h11v1",
  dot: "M12 9a3 3 0 1 0 0 6 3 3 0 0 0 0-6Z",
  download: "M12 4v11m-5-5 5 5 5-5M5 20h14",
  eye: "M2 12s3.5-7 10-7 10 7 10 7-3.5 7-10 7S2 12 2 12Zm10-3a3 3 0 1 0 0 6 3 3 0 0 0 0-6Z",
  forward: "M5 12h14m-6-6 6 6-6 6",
  globe: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18ZM3 12h18M12 3c-4.5 5-4.5 13 0 18 4.5-5 4.5-13 0-18Z",
  keyboard: "M3 6h18v12H3ZM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  link: "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1m2 4a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
  note: "M4 5h16v11H10l-4 4v-4H4Z",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5m11-5v5h-5",
  unfold: "m6 9 6 6 6-6",
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8ZM4.5 20c1-3.5 4-5 7.5-5s6.5 1.5 7.5 5",
  pause: "M9 5v14M15 5v14",
  play: "m8 5 11 7-11 7Z",
  plus: "M12 5v14M5 12h14",
  power: "M12 3v9M6.5 6.5a8 8 0 1 0 11 0",
  reload: "M19.5 12a7.5 7.5 0 1 1-2.4-5.5L20 9m0-5v5h-5",
  scroll: "M12 4v16M8 8l4-4 4 4m-8 8 4 4 4-4",
  warning: "M12 4 2.5 20h19ZM12 10v4m0 3h.01",
  window: "M3 5h18v14H3ZM3 9h18",
};

/** @typedef {keyof typeof ICONS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

/** Gives each element that names an icon its icon. */
export function drawIcons() {
  for (const element of document.querySelectorAll("[data-icon]")) {
    element.prepend(icon(/** @type {Icon} */ (element.getAttribute("data-icon"))));
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string | false | null | undefined)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 * @returns {Kind}
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof (kind ?? HTMLElement))) throw new Error(`the page has no #${id}`);
  return /** @type {Kind} */ (element);
}

/**
 * Leaves an element alone if it has this text already, so that a selection in it survives and a
 * screen reader does not repeat it.
 *
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Calls `handler` instead of submitting.
 *
 * @param {string} id
 * @param {() => unknown} handler
 */
export function onSubmit(id, handler) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handler();
  });
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const element = byId("toast");
  element.textContent = text;
  // Showing it afresh puts it above any dialog that has opened since.
  element.togglePopover(false);
  element.togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.togglePopover(false), 4000);
}

export function hideToast() {
  byId("toast").togglePopover(false);
  byId("toast").textContent = "";
}

/**
 * Says whether it worked. The older way is for pages on plain HTTP, which lack the newer.
 *
 * @param {string} text
 */
export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    /** @param {ClipboardEvent} event */
    const fill = (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return isCopied;
  }
}
