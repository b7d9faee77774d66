// Sends the mouse, the wheel and one finger to the page. Two fingers zoom the viewer itself.

import { byId } from "../dom.js";
import { modifiersOf } from "./keyboard.js";

/** Pixels for each unit of a wheel's `deltaMode`. */
const WHEEL_UNITS = [1, 40, 600];

/**
 * @param {import("./connection.js").Connection} connection
 * @param {() => boolean} hasControl
 */
export function sendPointer(connection, hasControl) {
  const picture = byId("picture");
  const keys = byId("keys");
  let isHeld = false;
  let wasLastPressInPage = false;

  /** @param {MouseEvent} event */
  function place({ clientX, clientY }) {
    const { left, top, width, height } = picture.getBoundingClientRect();
    return { x: (clientX - left) / width, y: (clientY - top) / height };
  }

  /**
   * An input method's candidates, and the page's drop-down lists, open where `#keys` is.
   *
   * @param {MouseEvent} event
   */
  function moveCaret(event) {
    const { x, y } = place(event);
    Object.assign(keys.style, { left: `${x * 100}%`, top: `${y * 100}%` });
  }

  /**
   * @param {string} phase
   * @param {MouseEvent} event
   */
  function mouse(phase, event) {
    const { button, buttons } = event;
    const clicks = phase === "move" ? 0 : Math.min(Math.max(event.detail, 1), 3);
    const modifiers = modifiersOf(event);
    connection.perform("mouse", { phase, ...place(event), button, buttons, clicks, modifiers });
  }

  picture.addEventListener("mousedown", (event) => {
    if (!hasControl()) return;
    event.preventDefault();
    // The first click of this double click has closed a dialog or a list, and was meant for that.
    if (event.detail > 1 && !wasLastPressInPage) return;
    isHeld = true;
    moveCaret(event);
    keys.focus({ preventScroll: true });
    mouse("down", event);
  });
  addEventListener("mousedown", () => (wasLastPressInPage = isHeld));
  addEventListener("mousemove", (event) => {
    if (hasControl() && (isHeld || event.composedPath().includes(picture))) mouse("move", event);
  });
  addEventListener("mouseup", (event) => {
    if (hasControl() && isHeld) mouse("up", event);
    isHeld &&= event.buttons !== 0;
  });
  picture.addEventListener("contextmenu", (event) => hasControl() && event.preventDefault());
  connection.on("cursor", ({ shape }) => {
    picture.style.cursor = /^[a-z-]+$/.test(shape) && shape !== "none" ? shape : "";
  });
  connection.on("room", ({ control }) => control === "you" || (picture.style.cursor = ""));

  /** @param {WheelEvent} event */
  function wheel(event) {
    if (!hasControl()) return;
    event.preventDefault();
    const dx = event.deltaX * WHEEL_UNITS[event.deltaMode];
    const dy = event.deltaY * WHEEL_UNITS[event.deltaMode];
    connection.perform("wheel", { ...place(event), dx, dy, modifiers: modifiersOf(event) });
  }
  picture.addEventListener("wheel", wheel, { passive: false });

  for (const phase of /** @type {const} */ (["down", "move", "up", "cancel"])) {
    picture.addEventListener(`pointer${phase}`, (event) => {
      if (!hasControl() || event.pointerType !== "touch" || !event.isPrimary) return;
      if (phase === "down") moveCaret(event);
      const isDown = phase === "down" || phase === "move";
      connection.perform("touch", { phase, points: isDown ? [{ id: 0, ...place(event) }] : [] });
    });
  }
  // Otherwise a tap would come again as a click, and close an open keyboard.
  picture.addEventListener("touchend", (event) => {
    if (hasControl() && event.cancelable) event.preventDefault();
  });
}
