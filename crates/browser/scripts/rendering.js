// Defines the functions that run in a page while a screenshot, a PDF or HTML is made of it.

/** @type {() => string} */
export function markup() {
  const spell = (/** @type {Node & {outerHTML?: string}} */ node) =>
    node.outerHTML ?? new XMLSerializer().serializeToString(node);
  return [...document.childNodes].map(spell).join("");
}

/** @type {() => number | undefined} */
export function httpStatus() {
  const [entry] = performance.getEntriesByType("navigation");
  return /** @type {PerformanceNavigationTiming | undefined} */ (entry)?.responseStatus;
}

/** @type {() => Promise<void>} */
export async function fontsLoaded() {
  await document.fonts.ready;
}

/**
 * Where in the document the first match is, if it has a size.
 * @type {(selector: string) => {x: number, y: number, width: number, height: number} | null}
 */
export function boxOf(selector) {
  const box = document.querySelector(selector)?.getBoundingClientRect();
  if (!box?.width || !box.height) return null;
  return { x: box.x + scrollX, y: box.y + scrollY, width: box.width, height: box.height };
}

/** @type {(selector: string) => boolean} */
export function isPresent(selector) {
  return document.querySelector(selector) !== null;
}

/** @type {(selector: string) => boolean} */
export function isVisible(selector) {
  return document.querySelector(selector)?.checkVisibility({ visibilityProperty: true }) ?? false;
}

/** @type {(selector: string) => boolean} */
export function isHidden(selector) {
  return !isVisible(selector);
}

/** @type {(given: unknown) => Promise<boolean>} */
export async function holds(given) {
  return Boolean(await (typeof given === "function" ? given() : given));
}

/**
 * Adds an element to the head, and waits for what it links to. An error calls it `name`.
 * @type {(name: string, kind: string, properties: Record<string, string>) => Promise<boolean>}
 */
export function addTag(name, kind, properties) {
  return new Promise((resolve, reject) => {
    const tag = Object.assign(document.createElement(kind), properties);
    tag.onload = () => resolve(true);
    tag.onerror = () => reject(new Error(`${name} did not load`));
    document.head.append(tag);
    if ("textContent" in properties) resolve(true);
  });
}
