// Reads the links of an image map, which have no boxes of their own and are drawn as parts of an
// image.

import { boxOf, isShown, rootOf, tidy } from "./dom.js";
import { markedLabel } from "./unseen.js";

/** @import { Item } from "./tree.js" */

/** The image that each area was last read in. Several images may use one map. */
const images = /** @type {WeakMap<HTMLAreaElement, HTMLImageElement>} */ (new WeakMap());

/** @type {(image: Element) => Item[]} */
export function areasOf(image) {
  if (!(image instanceof HTMLImageElement) || !image.useMap) return [];
  const name = CSS.escape(image.useMap.slice(image.useMap.indexOf("#") + 1));
  const map = rootOf(image).querySelector(`map[name="${name}"], map[id="${name}"]`);
  return [...(map?.querySelectorAll("area[href], area[onclick]") ?? [])].map((element) => {
    const area = /** @type {HTMLAreaElement} */ (element);
    images.set(area, image);
    const label = markedLabel(tidy(area.ariaLabel || area.alt || area.title), image);
    const hint = label ? [] : [area.getAttribute("href")?.slice(0, 200) ?? ""];
    return { role: "link", name: label, hint, element, children: [], operable: true };
  });
}

/** @type {(area: HTMLAreaElement) => HTMLImageElement | undefined} */
export function imageOf(area) {
  const image = images.get(area);
  return image && isShown(image) ? image : undefined;
}

/** @type {(area: HTMLAreaElement) => DOMRect} The rectangle around its shape, in the viewport. */
export function boxOfArea(area) {
  const image = imageOf(area);
  if (!image) return new DOMRect();
  const box = boxOf(image);
  const numbers = (area.coords.match(/-?[\d.]+/g) ?? []).map(Number);
  if (/^default$/i.test(area.shape) || numbers.length < 3) return box;
  const [x, y, radius] = numbers;
  const isCircle = /^circ/i.test(area.shape);
  const corners = isCircle ? [x - radius, y - radius, x + radius, y + radius] : numbers;
  const xs = corners.filter((_, index) => index % 2 === 0);
  const ys = corners.filter((_, index) => index % 2 === 1);
  const left = Math.min(...xs);
  const top = Math.min(...ys);
  const scale = box.width / (image.offsetWidth || 1);
  return new DOMRect(
    box.left + left * scale,
    box.top + top * scale,
    (Math.max(...xs) - left) * scale,
    (Math.max(...ys) - top) * scale,
  );
}
