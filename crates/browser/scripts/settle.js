// Waits until a document has stopped changing after an action.

import { nextFrame } from "./aim.js";
import { boxOf, childrenOf, focusedElement, is } from "./dom.js";

/**
 * A page is taken to be still after this long without a change, in milliseconds. No event says that
 * a timer, a worker or a database is about to answer.
 */
const QUIET = 40;

/** These fields usually show their results only after a pause in typing, of up to `TYPING_PAUSE` ms. */
const SEARCH_FIELDS =
  "[type=search], [role=searchbox], [role=combobox], [aria-autocomplete], " +
  "[placeholder*=search i], [placeholder*=filter i], [aria-label*=search i], [name*=search i]";
const TYPING_PAUSE = 350;

/** An animation that lasts longer than this many milliseconds is not part of an action's effect. */
const LONGEST_ANIMATION = 1000;

/** No snapshot depends on these properties, which mostly draw the ring around a focused field. */
const DECORATIONS = /^(border-.*color|box-shadow|caret-color|outline-.*|text-decoration-color)$/;

/** An empty element of at most this many pixels each way is an icon, such as a menu's arrow. */
const ICON_SIZE = 32;

/** @type {(milliseconds: number) => Promise<void>} */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @type {(animation: Animation) => boolean} */
function isEnding({ playState, effect }) {
  return playState === "running" && Number(effect?.getComputedTiming().endTime) < LONGEST_ANIMATION;
}

/** @type {(animation: Animation) => boolean} Whether a snapshot is the same before and after it. */
function isDecoration(animation) {
  if (!(animation instanceof CSSTransition)) return false;
  if (DECORATIONS.test(animation.transitionProperty)) return true;
  const { target, pseudoElement } = /** @type {KeyframeEffect} */ (animation.effect);
  if (!target || pseudoElement || childrenOf(target).length > 0) return false;
  const { width, height } = boxOf(target);
  const isTurn = /** @type {KeyframeEffect} */ (animation.effect)
    .getKeyframes()
    .every(({ transform, rotate }) => rotate || /^(none|rotate\([^)]*\))$/.test(`${transform}`));
  return isTurn && Math.max(width, height) <= ICON_SIZE;
}

/**
 * Waits until the page has stopped changing, or `limit` milliseconds.
 *
 * @param {{limit: number, hasTyped?: boolean, awaitsDecorations?: boolean}} options
 * @returns {Promise<boolean>} Whether it has left a decoration running.
 */
export async function settle({ limit, hasTyped, awaitsDecorations }) {
  const deadline = performance.now() + limit;
  const focused = focusedElement();
  if (hasTyped && focused && is(focused, SEARCH_FIELDS)) await sleep(TYPING_PAUSE);
  let changed = performance.now();
  const note = () => void (changed = performance.now());
  const observer = new MutationObserver(note);
  const everything = { subtree: true, childList: true, attributes: true, characterData: true };
  observer.observe(document, everything);
  addEventListener("scroll", note, true);

  // Transitions start, and the page's own frame callbacks run, only in a frame.
  await nextFrame();
  /** @type {Animation[]} */
  let running;
  for (;;) {
    running = document.getAnimations().filter(isEnding);
    const awaited = running.filter((animation) => awaitsDecorations || !isDecoration(animation));
    const left = deadline - performance.now();
    const unquiet = changed + QUIET - performance.now();
    if (left <= 0 || (awaited.length === 0 && unquiet <= 0)) break;
    if (awaited.length === 0) {
      await sleep(Math.ceil(Math.min(unquiet, left)));
    } else {
      // The page may pause an animation, which then never finishes.
      const finished = Promise.allSettled(awaited.map((animation) => animation.finished));
      await Promise.race([finished, sleep(Math.min(QUIET, left))]);
      note();
    }
  }
  observer.disconnect();
  removeEventListener("scroll", note, true);
  return running.length > 0 && performance.now() < deadline;
}
