// Finds out what is painted behind a text whose colour matches its ancestors' background.

import { MAX_UNSEEN_OPACITY, NO_COLOUR, colourOf, looksTheSame } from "./colours.js";
import { attribute, boxOf, lineage, parentOf, shadowRootOf, tagOf } from "./dom.js";

/** @import { Colour } from "./colours.js" */

/** @typedef {{element: Element, box: DOMRect}} Placed */

/**
 * What an element paints behind the text in it or over it.
 * @typedef {object} Paint
 * @property {Colour} colour Its background colour.
 * @property {boolean} isUnknown Whether it paints more than that colour.
 * @property {boolean} isOnUnknown Whether it does so, or an ancestor that shows through it does.
 * @property {boolean} fillsLetters Whether it or an ancestor paints its background into letters.
 * @property {boolean} clips
 * @property {(Colour | undefined)[]} [pseudoColours] Those of its `::before` and `::after`, where known.
 */

const PICTURE_TAGS = /^(canvas|embed|iframe|image|img|object|svg|use|video)$/;

/** Boxes are looked up by horizontal bands of this height, in pixels. */
const BAND_HEIGHT = 256;

/** A box that crosses more bands than this is looked at for every text instead. */
const MAX_BANDS = 16;

/** One reading compares at most this many boxes, so that a page cannot make it slow. */
const MAX_COMPARED_BOXES = 5_000_000;

/** A border as wide as this may be the background of a text, as in a ribbon. */
const MIN_BACKDROP_BORDER = 8;

/** @returns {Colour} What the browser paints behind a document that has no background. */
export function canvasColour() {
  // The document around a frame shows through it.
  if (window !== window.top) return colourOf(NO_COLOUR);
  const { colorScheme } = getComputedStyle(document.documentElement);
  const meta = Document.prototype.querySelector.call(document, "meta[name=color-scheme i]");
  const schemes = colorScheme === "normal" && meta ? attribute(meta, "content") : colorScheme;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = /\bdark\b/i.test(schemes ?? "") && (prefersDark || !/light/i.test(schemes ?? ""));
  return colourOf(isDark ? "rgb(18, 18, 18)" : "rgb(255, 255, 255)");
}

/** The backgrounds of one reading. */
export class Backdrops {
  #paints = /** @type {Map<Element, Paint>} */ (new Map());
  /** @type {Map<number, Placed[]> | undefined} */
  #bands;
  /** These boxes may be behind a text in any band. */
  #everywhere = /** @type {Placed[]} */ ([]);
  #comparisonsLeft = MAX_COMPARED_BOXES;

  /** @type {(element: Element) => boolean} Whether an ancestor puts more than a colour behind it. */
  isUnknown(element) {
    return this.#paintOf(element).isOnUnknown;
  }

  /** @type {(element: Element, style: CSSStyleDeclaration) => boolean} Whether a shadow, a stroke or a background draws its letters. */
  hasDrawnLetters(element, style) {
    const shadowColours = style.textShadow.match(/\w+\([^)]*\)/g) ?? [];
    const hasShadow = shadowColours.some((colour) => colourOf(colour).alpha > MAX_UNSEEN_OPACITY);
    if (hasShadow || parseFloat(style.webkitTextStrokeWidth) > 0) return true;
    return this.#paintOf(element).fillsLetters;
  }

  /** @type {(box: DOMRect) => boolean} A PDF viewer lays transparent text over the words that it draws. */
  isOnCanvas(box) {
    return this.#boxesAt(box)?.some(({ element }) => element instanceof HTMLCanvasElement) ?? true;
  }

  /**
   * @param {Element} element
   * @param {DOMRect} box Where its text is.
   * @param {Colour} colour The colour of its text.
   * @returns {boolean} Whether nothing but its ancestors' background colours is behind the text.
   */
  isPlain(element, box, colour) {
    const ancestors = /** @type {Set<Element>} */ (new Set());
    let base = element;
    let isInPane = false;
    for (base of lineage(element)) {
      const paint = this.#paintOf(base);
      if (this.#pseudoElementsDiffer(base, colour)) return false;
      ancestors.add(base);
      isInPane ||= paint.clips;
      if (paint.colour.alpha === 0 || coversPage(base)) continue;
      // Text that has overflowed a box does not have that box's background.
      if (!isInPane && !overlap(box, boxOf(base))) return false;
      if (paint.colour.alpha === 1) break;
    }
    const isBehind = (/** @type {Placed} */ { element: other }) =>
      !ancestors.has(other) &&
      this.#differs(other, colour) &&
      lineage(other).some((outer) => outer === base);
    return this.#boxesAt(box)?.some(isBehind) === false;
  }

  /** @type {(element: Element) => Paint} */
  #paintOf(element) {
    let paint = this.#paints.get(element);
    if (paint) return paint;
    const parent = parentOf(element);
    const outer = parent && this.#paintOf(parent);
    const style = getComputedStyle(element);
    const colour = colourOf(style.backgroundColor);
    const isUnknown = paintsUnknown(style);
    const showsOuter = colour.alpha < 1 || coversPage(element);
    paint = {
      colour,
      isUnknown,
      isOnUnknown: isUnknown || (showsOuter && Boolean(outer?.isOnUnknown)),
      fillsLetters: Boolean(outer?.fillsLetters) || style.backgroundClip.includes("text"),
      clips: style.overflow !== "visible",
    };
    this.#paints.set(element, paint);
    return paint;
  }

  /** @type {(element: Element, text: Colour) => boolean} Whether the text could stand out on it. */
  #differs(element, text) {
    const { colour, isUnknown } = this.#paintOf(element);
    const isPicture = PICTURE_TAGS.test(tagOf(element)) || element instanceof SVGGeometryElement;
    const differs =
      isUnknown ||
      isPicture ||
      !looksTheSame(colour, text, 1) ||
      this.#pseudoElementsDiffer(element, text);
    return differs && getComputedStyle(element).visibility === "visible";
  }

  /** @type {(element: Element, text: Colour) => boolean} */
  #pseudoElementsDiffer(element, text) {
    const colours = (this.#paintOf(element).pseudoColours ??= pseudoColoursOf(element));
    return colours.some((colour) => !colour || !looksTheSame(colour, text, 1));
  }

  /** @type {(box: DOMRect) => Placed[] | undefined} It returns nothing once the reading is over its limit. */
  #boxesAt(box) {
    if (!this.#bands) this.#add(document, (this.#bands = new Map()));
    const band = this.#bands.get(Math.floor((box.top + box.height / 2) / BAND_HEIGHT)) ?? [];
    this.#comparisonsLeft -= band.length + this.#everywhere.length;
    if (this.#comparisonsLeft < 0) return undefined;
    return [...band, ...this.#everywhere].filter((other) => overlap(box, other.box));
  }

  /** @type {(root: Document | ShadowRoot, bands: Map<number, Placed[]>) => void} */
  #add(root, bands) {
    const minWidth = innerWidth / 2;
    const minHeight = innerHeight / 2;
    for (const element of root.querySelectorAll("*")) {
      const shadowRoot = shadowRootOf(element);
      if (shadowRoot) this.#add(shadowRoot, bands);
      const box = boxOf(element);
      const first = Math.floor(box.top / BAND_HEIGHT);
      const last = Math.floor(box.bottom / BAND_HEIGHT);
      if (box.width > minWidth && box.height > minHeight && isFixed(element)) {
        // Scrolling brings any text over a fixed background.
        this.#everywhere.push({ element, box: new DOMRect(box.x, -1e9, box.width, 2e9) });
      } else if (last - first > MAX_BANDS) this.#everywhere.push({ element, box });
      else if (box.width > 0) {
        for (let index = first; index <= last; index++) {
          if (!bands.has(index)) bands.set(index, []);
          bands.get(index)?.push({ element, box });
        }
      }
    }
  }
}

/** @type {(element: Element) => boolean} */
function isFixed(element) {
  return lineage(element).some((outer) => getComputedStyle(outer).position === "fixed");
}

/** @type {(one: DOMRect, other: DOMRect) => boolean} Whether they share more than an edge. */
function overlap(one, other) {
  return (
    Math.min(one.right, other.right) - Math.max(one.left, other.left) > 1 &&
    Math.min(one.bottom, other.bottom) - Math.max(one.top, other.top) > one.height / 4
  );
}

/** @type {(style: CSSStyleDeclaration) => boolean} Whether no computed colour says what it paints. */
function paintsUnknown(style) {
  return (
    style.backgroundImage !== "none" ||
    style.mixBlendMode !== "normal" ||
    style.filter !== "none" ||
    style.backdropFilter !== "none" ||
    style.boxShadow.includes("inset") ||
    style.borderWidth
      .split(" ")
      .map(parseFloat)
      .some((width) => width >= MIN_BACKDROP_BORDER)
  );
}

/** @type {(element: Element) => boolean} */
function coversPage(element) {
  return element === document.body || element === document.documentElement;
}

/** @type {(element: Element) => (Colour | undefined)[]} */
function pseudoColoursOf(element) {
  return ["::before", "::after"].flatMap((part) => {
    const style = getComputedStyle(element, part);
    if (style.content === "none" || style.display === "none") return [];
    // A badge is often a white glyph on a larger glyph of an icon font.
    const hasGlyph = style.content !== '""' && style.content !== '" "';
    const isGlyphBehind = hasGlyph && getComputedStyle(element).position === "absolute";
    const glyph = isGlyphBehind ? [colourOf(style.color)] : [];
    if (style.position === "static" && style.display.startsWith("inline")) return glyph;
    const isUnknown = style.content.includes("url(") || paintsUnknown(style);
    return [...glyph, isUnknown ? undefined : colourOf(style.backgroundColor)];
  });
}
