// Decides from an element's style whether a person can see it, and whether it scrolls.

import { boxOf, is } from "./dom.js";

/** @import { Context } from "./tree.js" */

/** @type {(element: Element, opacity: string) => boolean} */
export function isFaded(element, opacity) {
  if (opacity !== "0") return false;
  return Element.prototype.getAnimations
    .call(element)
    .every(({ playState }) => playState !== "running");
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {{position: string, isTransparent: boolean, mayBeCollapsed: boolean}} known
 * @returns {boolean}
 */
export function isConcealed(element, style, { position, isTransparent, mayBeCollapsed }) {
  // A transparent or tiny native control is the usual core of a styled one.
  if (element instanceof HTMLInputElement) return false;
  if (isTransparent && style.pointerEvents === "none") return true;
  if (mayBeCollapsed && style.contentVisibility === "hidden") return true;
  if (mayBeCollapsed && /^matrix\((0, 0, |[^,]*, [^,]*, 0, 0,)/.test(style.transform)) return true;
  if (position !== "fixed") return false;
  const { left, top, right, bottom, width, height } = boxOf(element);
  return (
    width * height > 0 && (right <= 0 || bottom <= 0 || left >= innerWidth || top >= innerHeight)
  );
}

/** @type {(element: Element, position: string, overflow: string, outer: Context["clip"]) => Context["clip"]} */
export function clipOf(element, position, overflow, outer) {
  const escapes = position === "fixed" || (position === "absolute" && outer === "static");
  let isClipped = outer !== "" && !escapes;
  if (!isClipped && overflow !== "visible" && !is(element, "html, body, input")) {
    const { width, height } = boxOf(element);
    isClipped = width === 0 || height === 0;
  }
  if (!isClipped) return "";
  return position === "static" && outer !== "positioned" ? "static" : "positioned";
}

/** @type {(element: Element, overflow: string, tag: string) => boolean} */
export function scrolls(element, overflow, tag) {
  return (
    /auto|scroll/.test(overflow) &&
    tag !== "html" &&
    (element.scrollHeight > element.clientHeight + 16 ||
      element.scrollWidth > element.clientWidth + 16)
  );
}
