// Sends keys, input methods and the clipboard to the page, by way of an unseen text field.

import { byId, copyText, toast } from "./dom.js";

const [ALT, CONTROL, META, SHIFT] = [1, 2, 4, 8];
const isMac = /Mac|iPhone|iPad/.test(navigator.platform);

const MAX_PASTE = 200_000;

/** The page can fill the clipboard only this soon after the person has asked it to. */
const COPY_WINDOW_MS = 3000;

/**
 * The remote browser runs on Linux, where Control does what Command does on a Mac.
 *
 * @param {KeyboardEvent | MouseEvent} event
 */
export function modifiersOf({ altKey, ctrlKey, metaKey, shiftKey }) {
  const command = metaKey ? (isMac ? CONTROL : META) : 0;
  return (altKey ? ALT : 0) | (ctrlKey ? CONTROL : 0) | (shiftKey ? SHIFT : 0) | command;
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
  const keys = byId("keys", HTMLTextAreaElement);
  /** @type {Map<string, object>} */
  const held = new Map();
  let copiedAt = -Infinity;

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

  /**
   * @param {string} key
   * @param {number} key_code
   */
  function tap(key, key_code, text = "") {
    held.set(key, { key, code: key, key_code, text, modifiers: 0, repeat: false });
    connection.perform("key", { ...held.get(key), down: true });
    release(key);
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
    if (letter === "C" || letter === "X") copiedAt = performance.now();
    held.set(key.code, key);
    connection.perform("key", { ...key, down: true });
    // A Mac reports no release while Command is down.
    if (isMac && event.metaKey && key.key !== "Meta") release(key.code, key.modifiers);
  });
  keys.addEventListener("keyup", (event) => release(event.code, modifiersOf(event)));
  keys.addEventListener("blur", () => [...held.keys()].forEach((code) => release(code)));

  // A phone's keyboard, and a picker of emoji, say what they do and not which keys.
  keys.addEventListener("beforeinput", (event) => {
    if (event.isComposing || event.inputType.includes("Composition")) return;
    event.preventDefault();
    if (event.inputType === "deleteContentBackward") tap("Backspace", 8);
    else if (event.inputType === "insertLineBreak") tap("Enter", 13, "\r");
    else if (event.data) connection.perform("text", { text: event.data });
  });
  keys.addEventListener("compositionupdate", ({ data }) => {
    connection.perform("compose", { text: data });
  });
  keys.addEventListener("compositionend", ({ data }) => {
    connection.perform(data ? "text" : "compose", { text: data });
    keys.value = "";
  });

  keys.addEventListener("paste", (event) => {
    event.preventDefault();
    const text = event.clipboardData?.getData("text/plain") ?? "";
    if (text.length > MAX_PASTE) toast("At most 200,000 characters can be pasted at once.");
    else if (text) connection.perform("text", { text, pasted: true });
  });
  connection.on("copied", async ({ text, truncated }) => {
    if (performance.now() - copiedAt > COPY_WINDOW_MS) return;
    copiedAt = -Infinity;
    if (!(await copyText(text))) toast("This browser did not let the viewer use the clipboard.");
    else if (truncated) toast("Only the first 200,000 characters were copied.");
  });
}
