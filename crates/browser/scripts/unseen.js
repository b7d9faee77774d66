// Finds the text that a page lays out and that no person sees.
//
// Every element gets only a quick look, which can raise a suspicion. The slow checks, which can
// clear it, are made only for the text of suspected elements.

import { Backdrops, canvasColour } from "./backdrop.js";
import { MAX_UNSEEN_OPACITY, NO_COLOUR, colourOf, looksTheSame, paintOver } from "./colours.js";
import { boxOf, is, isShown, lineage, parentOf } from "./dom.js";
import { markUnseen, partsOf, withoutMarks } from "./marks.js";
import { MAX_UNSEEN_OPENING, MIN_UNSEEN_DISTANCE, Placements, isClippedAway } from "./placement.js";

/** @import { Colour } from "./colours.js" */
/** @import { Styles } from "./styles.js" */

/**
 * What an element and its ancestors do to the text in it.
 * @typedef {object} Surface
 * @property {Colour} background Their background colours, painted over each other.
 * @property {number} opacity
 * @property {boolean} mayBeHidden Whether one of them may shrink, clip or move the text.
 */

/**
 * The parts of an element's style that the walk has read already.
 * @typedef {object} KnownStyle
 * @property {string} opacity
 * @property {string} position
 * @property {string} overflow
 * @property {string} fontSize It is empty if no rule can have made it tiny.
 * @property {boolean} mayHide Whether a rule may scale, clip or move the element.
 */

/** Letters that are drawn less high than this cannot be read, in pixels. */
const MIN_LEGIBLE_HEIGHT = 4;

/** No person sees an `aria-label` or an `alt`, but one is marked only if it is longer than this. */
const MAX_LABEL = 300;

/** A page often hides one of these on purpose, and draws its face with other elements. */
const RESTYLED_CONTROLS =
  "select, [type=checkbox], [type=radio], [type=file], [type=range], [type=color]";

/** An animation of one of these properties may be bringing a text into sight. */
const REVEALING_ANIMATION =
  /opacity|color|background|filter|transform|translate|scale|clip|font|indent|left|right|top|bottom|width|height/i;

/** The unseen text of one reading. */
export class UnseenText {
  /** @type {UnseenText | undefined} The instance of the reading that is under way. */
  static current;

  #styles;
  #surfaces = /** @type {Map<Element, Surface>} */ (new Map());
  #backdrops = new Backdrops();
  #placements = new Placements();
  #range = new Range();
  /** @type {Set<Element> | undefined} */
  #animated;
  /** @type {Surface} */
  canvas = { background: canvasColour(), opacity: 1, mayBeHidden: false };

  /** @param {Styles} styles */
  constructor(styles) {
    this.#styles = styles;
  }

  /**
   * @param {Element} element
   * @param {CSSStyleDeclaration} style
   * @param {KnownStyle} known
   * @param {Surface} outer
   * @returns {Surface}
   */
  surfaceInside(element, style, known, outer) {
    const { backgroundColor } = style;
    const mayBeHidden = outer.mayBeHidden || mayHideText(element, style, known);
    const opacity = Number(known.opacity) * (known.mayHide ? opacityOfFilter(style) : 1);
    if (backgroundColor === NO_COLOUR && opacity === 1 && mayBeHidden === outer.mayBeHidden)
      return outer;
    const background = paintOver(colourOf(backgroundColor), outer.background);
    return { background, opacity: outer.opacity * opacity, mayBeHidden };
  }

  /** @type {(element: Element, surface: Surface) => void} Caches a surface for naming the element. */
  remember(element, surface) {
    this.#surfaces.set(element, surface);
  }

  /** @type {(element: Element | null) => Surface} The walk may not have reached the element yet. */
  #surfaceOf(element) {
    if (!element) return this.canvas;
    let surface = this.#surfaces.get(element);
    if (!surface) {
      const style = getComputedStyle(element);
      const { opacity, position, overflow, fontSize } = style;
      const mayHide = this.#styles.mayHaveHidingStyle(element, true);
      const known = { opacity, position, overflow, fontSize, mayHide };
      surface = this.surfaceInside(element, style, known, this.#surfaceOf(parentOf(element)));
      this.#surfaces.set(element, surface);
    }
    return surface;
  }

  /**
   * @param {Text | Element} node A text, or a field that draws a text of its own.
   * @param {Element} element The element that it takes its style from.
   * @param {CSSStyleDeclaration} style
   * @param {Surface} surface
   * @returns {boolean}
   */
  isUnseen(node, element, style = getComputedStyle(element), surface = this.#surfaceOf(element)) {
    const { background, opacity, mayBeHidden } = surface;
    const colour = textColourOf(element, style);
    const isFaint = opacity <= MAX_UNSEEN_OPACITY;
    const isClear = colour !== undefined && colour.alpha * opacity <= MAX_UNSEEN_OPACITY;
    const blendsIn =
      colour !== undefined &&
      background.alpha === 1 &&
      looksTheSame(colour, background, opacity) &&
      !this.#backdrops.isUnknown(element);
    if (!isFaint && !isClear && !blendsIn && !mayBeHidden) return false;

    /** @type {(box: DOMRect) => boolean} */
    const isHidden = (box) => {
      if (isFaint) return true;
      if (mayBeHidden && (isTiny(box, style) || this.#placements.isOutOfSight(element, box)))
        return true;
      if (!(isClear || blendsIn) || this.#backdrops.hasDrawnLetters(element, style)) return false;
      return isClear
        ? !this.#backdrops.isOnCanvas(box)
        : this.#backdrops.isPlain(element, box, colour);
    };
    const boxes = this.#boxesOf(node);
    return boxes.length > 0 && boxes.every(isHidden) && !this.#isAnimated(element);
  }

  /** @type {(element: Element, part: "::before" | "::after", surface: Surface) => boolean} */
  isGeneratedUnseen(element, part, surface) {
    const style = getComputedStyle(element, part);
    const isMoved = style.position === "absolute" && parseFloat(style.left) < -innerWidth / 2;
    const isHidden =
      isMoved ||
      parseFloat(style.fontSize) < MIN_LEGIBLE_HEIGHT ||
      isClippedAway(style, boxOf(element));
    if (isHidden) return true;
    // The text of a positioned part may be anywhere, and that of an empty element is outside its box.
    if (style.position !== "static" && style.position !== "relative") return false;
    const known = {
      opacity: style.opacity,
      position: "static",
      overflow: "visible",
      fontSize: "",
      mayHide: false,
    };
    const inner = this.surfaceInside(element, style, known, surface);
    return style.backgroundImage === "none" && this.isUnseen(element, element, style, inner);
  }

  /** @type {(element: Element) => boolean} Whether the element is unseen, whatever its colours. */
  isElementUnseen(element) {
    const { opacity, mayBeHidden } = this.#surfaceOf(element);
    const isPicture = element instanceof HTMLImageElement || element instanceof HTMLIFrameElement;
    if (!mayBeHidden && !isPicture && opacity > MAX_UNSEEN_OPACITY) return false;
    const [box] = this.#boxesOf(element);
    if (!box) return false;
    const isSpeck = isPicture && Math.min(box.width, box.height) <= MAX_UNSEEN_OPENING;
    const isHidden =
      opacity <= MAX_UNSEEN_OPACITY || isSpeck || this.#placements.isOutOfSight(element, box);
    return isHidden && !this.#isAnimated(element);
  }

  /** @type {(node: Text | Element) => DOMRect[]} One box for each line. */
  #boxesOf(node) {
    if (node instanceof Element) return [...Element.prototype.getClientRects.call(node)];
    this.#range.selectNodeContents(node);
    return [...this.#range.getClientRects()];
  }

  /** @type {(element: Element) => boolean} */
  #isAnimated(element) {
    const animated = (this.#animated ??= animatedElements());
    return lineage(element).some((outer) => {
      const isInShadow = Node.prototype.getRootNode.call(outer) !== document;
      return isInShadow
        ? Element.prototype.getAnimations.call(outer).some(mayReveal)
        : animated.has(outer);
    });
  }
}

/** @type {(text: Text, element: Element) => string} The text, marked if it is unseen. */
export function markedText(text, element) {
  const isUnseen = /\S/.test(text.data) && UnseenText.current?.isUnseen(text, element);
  return isUnseen ? markUnseen(text.data) : text.data;
}

/** @type {(text: string, field: Element) => string} Marks a field's value if it is unseen. */
export function markedFieldText(text, field) {
  const mayBeUnseen = text && is(field, "input, textarea") && !is(field, RESTYLED_CONTROLS);
  return mayBeUnseen && UnseenText.current?.isUnseen(field, field) ? markUnseen(text) : text;
}

/** @type {(text: string, element: Element) => string} Marks an attribute's text if it is unseen. */
export function markedLabel(text, element) {
  if (!text) return text;
  const isUnseen =
    text.length > MAX_LABEL ||
    (UnseenText.current?.isElementUnseen(element) && !is(element, RESTYLED_CONTROLS));
  return isUnseen ? markUnseen(text) : text;
}

/** @type {(text: string, label: Element) => string} A label that is not drawn is like an attribute. */
export function markedLabelContent(text, label) {
  const isLong = text.length > MAX_LABEL && withoutMarks(text).length > MAX_LABEL;
  const isUndrawn = isLong && !isShown(label) && getComputedStyle(label).display !== "contents";
  return isUndrawn ? markUnseen(text) : text;
}

/** @type {(text: string, most: number) => string} Leaves out the unseen parts that are longer. */
export function withShortUnseenParts(text, most) {
  const parts = partsOf(text).filter((part, index) => index % 2 === 0 || part.length <= most);
  return parts.join("").trim();
}

/** @type {(element: Element, style: CSSStyleDeclaration, known: KnownStyle) => boolean} */
function mayHideText(element, style, { position, overflow, fontSize, mayHide }) {
  if (fontSize && parseFloat(fontSize) < 2 * MIN_LEGIBLE_HEIGHT) return true;
  if (!mayHide && position !== "absolute" && overflow === "visible") return false;
  if ((mayHide || position === "absolute") && style.clip !== "auto") return true;
  if (mayHide) {
    if (style.textIndent !== "0px" || style.clipPath !== "none" || isShrunk(style)) return true;
  }
  const { left, top, width, height } = boxOf(element);
  if (Math.min(width, height) <= MAX_UNSEEN_OPENING && overflow !== "visible") return true;
  return left < 0 || (top < 0 && top + scrollY < 0) || left > innerWidth + MIN_UNSEEN_DISTANCE;
}

/** @type {(style: CSSStyleDeclaration) => boolean} */
function isShrunk({ transform, scale, zoom }) {
  const isOnlyMoved = transform === "none" || transform.startsWith("matrix(1, 0, 0, 1,");
  return !isOnlyMoved || scale !== "none" || zoom !== "1";
}

/** @type {(box: DOMRect, style: CSSStyleDeclaration) => boolean} */
function isTiny({ width, height }, style) {
  const isSmallFont = parseFloat(style.fontSize) < MIN_LEGIBLE_HEIGHT;
  return (
    height < MIN_LEGIBLE_HEIGHT ||
    width < MAX_UNSEEN_OPENING ||
    (isSmallFont && height < 2 * MIN_LEGIBLE_HEIGHT)
  );
}

/** @type {(style: CSSStyleDeclaration) => number} */
function opacityOfFilter({ filter }) {
  return filter === "none" ? 1 : Number(/opacity\(([\d.]+)\)/.exec(filter)?.[1] ?? 1);
}

/** @type {(element: Element, style: CSSStyleDeclaration) => Colour | undefined} */
function textColourOf(element, style) {
  if (!(element instanceof SVGElement)) return colourOf(style.webkitTextFillColor);
  const { fill, fillOpacity, stroke } = style;
  if (stroke !== "none" || /^(url|context)/.test(fill)) return undefined;
  const colour = colourOf(fill === "none" ? NO_COLOUR : fill);
  return { ...colour, alpha: colour.alpha * Number(fillOpacity) };
}

/** @type {(animation: Animation) => boolean} */
function mayReveal({ playState, effect }) {
  const frames =
    playState === "running" && effect instanceof KeyframeEffect && effect.getKeyframes();
  if (!frames) return false;
  const properties = frames.flatMap(Object.keys).filter((name) => REVEALING_ANIMATION.test(name));
  // A property that the first or the last frame lacks goes from or to the element's own value.
  const spansAll = frames[0]?.computedOffset === 0 && frames.at(-1)?.computedOffset === 1;
  return properties.some(
    (name) => !spansAll || frames.some((frame) => frame[name] !== frames[0][name]),
  );
}

/** @returns {Set<Element>} */
function animatedElements() {
  const effects = document
    .getAnimations()
    .filter(mayReveal)
    .map(({ effect }) => effect);
  return new Set(effects.flatMap((effect) => /** @type {KeyframeEffect} */ (effect).target ?? []));
}
