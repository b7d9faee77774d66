// Sends keys to the page, by way of an unseen text field.

import { byId } from "../dom.js";

const ALT = 1;
const CONTROL = 2;
const META = 4;
const SHIFT = 8;
const isMac = /Mac|iPhone|iPad/.test(navigator.platform);

/**
 * The remote browser runs on Linux, where Control does what Command does on a Mac.
 *
 * @param {KeyboardEvent | MouseEvent} event
 */
export function modifiersOf({ altKey, ctrlKey, metaKey, shiftKey }) {
  const command = metaKey ? (isMac ? CONTROL : META) : 0;
  return (altKey ? ALT : 0) | (ctrlKey ? CONTROL : 0) | (shiftKey ? SHIFT : 0) | command;
}

/** Sends keys to the page again, except on a phone, where that would open the keyboard. */
export function returnFocusToPage() {
  if (matchMedia("(pointer: fine)").matches) byId("keys").focus();
}

/** @param {KeyboardEvent} event */
function describe(event) {
  const { key, code, keyCode, repeat } = event;
  const isCharacter = [...key].length === 1;
  let modifiers = modifiersOf(event);
  // These choose a character, and are no command.
  if (isCharacter && (event.getModifierState("AltGraph") || (isMac && !(modifiers & CONTROL)))) {
    modifiers &= SHIFT;
  }
  const typed = key === "Enter" ? "\r" : isCharacter ? key : "";
  const text = modifiers & ~SHIFT ? "" : typed;
  return { key, code, key_code: keyCode & 255, text, modifiers, repeat };
}

/** @param {import("./connection.js").Connection} connection */
export function sendKeys(connection) {
  const keys = byId("keys", HTMLInputElement);
  /** @type {Map<string, object>} */
  const held = new Map();

  /** @type {Record<string, () => void>} */
  const shortcuts = {
    [`${SHIFT} escape`]: () => byId("control").focus(),
    [`${CONTROL} l`]: () => byId("address").focus(),
    [`${CONTROL} r`]: () => connection.perform("reload"),
    ["0 f5"]: () => connection.perform("reload"),
    ...(!isMac && {
      [`${ALT} arrowleft`]: () => connection.perform("back"),
      [`${ALT} arrowright`]: () => connection.perform("forward"),
    }),
  };

  /** @param {string} code */
  function release(code, modifiers = 0) {
    const key = held.get(code);
    held.delete(code);
    if (key) connection.perform("key", { ...key, down: false, text: "", repeat: false, modifiers });
  }

  keys.addEventListener("keydown", (event) => {
    if (event.isComposing || event.keyCode === 229 || /^(Dead|Unidentified)$/.test(event.key))
      return;
    const key = describe(event);
    // The key's number is a Latin letter's on every layout.
    const letter = key.modifiers & CONTROL ? String.fromCharCode(key.key_code) : "";
    // The paste event that follows has the text.
    if (letter === "V" || (key.modifiers === SHIFT && key.key === "Insert")) return;
    event.preventDefault();
    const shortcut = shortcuts[`${key.modifiers} ${key.key.toLowerCase()}`];
    if (shortcut) return shortcut();
    held.set(key.code, key);
    connection.perform("key", { ...key, down: true });
    // A Mac reports no release while Command is down.
    if (isMac && event.metaKey && key.key !== "Meta") release(key.code, key.modifiers);
  });
  keys.addEventListener("keyup", (event) => release(event.code, modifiersOf(event)));
  keys.addEventListener("blur", () => [...held.keys()].forEach((code) => release(code)));
}
