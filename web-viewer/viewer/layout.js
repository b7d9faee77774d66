// Gives the page as much of a small screen as it can, and fits the remote viewport to it.

import { byId } from "../dom.js";

/** `viewer.css` folds the tabs and the toolbar away at the same sizes. */
const SMALL_SCREEN = "(width < 760px), (height < 500px)";

/** An on-screen keyboard takes at least this many pixels, and a browser's own bars fewer. */
const MIN_KEYBOARD_HEIGHT = 120;

/** The remote page is resized once the screen has kept its size for this long. */
const RESIZE_DELAY_MS = 150;

/** More pixels than this for each CSS pixel cost bandwidth, and look no sharper. */
const MAX_SCALE = 2;

/**
 * @param {import("./connection.js").Connection} connection
 * @param {import("./memory.js").Memory} memory
 * @returns {(state: ViewerState) => void}
 */
export function showLayout(connection, memory) {
  const { body } = document;
  const stage = byId("stage");
  const keys = byId("keys");
  let hasControl = false;
  let isOfferAnswered = memory.fitsScreen;
  let resizeTimer = 0;
  /** This is the screen's size without a keyboard, in its present orientation. */
  let fullSize = { width: 0, height: 0 };

  /** @param {boolean} isShown */
  function showActivity(isShown) {
    byId("activity").hidden = !isShown;
    byId("toggle").ariaExpanded = `${isShown}`;
  }

  /** @param {boolean} isUnfolded */
  function unfold(isUnfolded) {
    body.toggleAttribute("data-unfolded", isUnfolded);
    byId("unfold").ariaExpanded = `${isUnfolded}`;
  }

  function sendViewport() {
    if (!hasControl) return;
    const scale = Math.min(devicePixelRatio, MAX_SCALE);
    const viewport = { width: stage.clientWidth, height: stage.clientHeight, scale };
    connection.perform("fit", { viewport: memory.fitsScreen ? viewport : null });
  }

  function showFit() {
    byId("fit-offer").hidden = !hasControl || isOfferAnswered;
    byId("fit").hidden = !hasControl;
    byId("fit").ariaPressed = `${memory.fitsScreen}`;
  }

  /** @param {boolean} fitsScreen */
  function fit(fitsScreen) {
    memory.fitsScreen = fitsScreen;
    isOfferAnswered = true;
    showFit();
    sendViewport();
  }

  /** Safari does not shrink the page for a keyboard, so the visual viewport says what is left. */
  function followKeyboard() {
    const height = visualViewport ? visualViewport.height * visualViewport.scale : innerHeight;
    if (fullSize.width !== innerWidth || fullSize.height < height)
      fullSize = { width: innerWidth, height };
    const isShorter = fullSize.height - height >= MIN_KEYBOARD_HEIGHT;
    const isTouchScreen = matchMedia("(pointer: coarse)").matches;
    const hasKeyboard = isTouchScreen && isShorter && document.activeElement === keys;
    body.toggleAttribute("data-keyboard", hasKeyboard);
    body.style.height = hasKeyboard ? `${height}px` : "";
    if (hasKeyboard) keys.scrollIntoView({ block: "center" });
  }

  byId("toggle").onclick = () => showActivity(Boolean(byId("activity").hidden));
  byId("unfold").onclick = () => unfold(!body.hasAttribute("data-unfolded"));
  byId("fit").onclick = () => fit(!memory.fitsScreen);
  byId("fit-accept").onclick = () => fit(true);
  byId("fit-decline").onclick = () => fit(false);
  visualViewport?.addEventListener("resize", followKeyboard);
  keys.addEventListener("focus", followKeyboard);
  new ResizeObserver(() => {
    clearTimeout(resizeTimer);
    if (memory.fitsScreen) resizeTimer = setTimeout(sendViewport, RESIZE_DELAY_MS);
  }).observe(stage);
  followKeyboard();
  showActivity(!matchMedia(SMALL_SCREEN).matches);

  return (state) => {
    const gainsControl = state.hasControl && !hasControl;
    hasControl = state.hasControl;
    showFit();
    if (gainsControl) sendViewport();
  };
}
