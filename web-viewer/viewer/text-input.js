// Sends the text that arrives without keys: that of input methods and on-screen keyboards.

import { byId } from "../dom.js";

/** A field that gets the focus this soon after a tap is the one that was tapped. */
const TAP_WINDOW_MS = 2000;

/** The focus is in no field for a moment while it moves between two, which must not close the keyboard. */
const BLUR_DELAY_MS = 300;

const BACKSPACE = { key: "Backspace", code: "Backspace", key_code: 8, text: "" };
const ENTER = { key: "Enter", code: "Enter", key_code: 13, text: "\r" };

const graphemes = new Intl.Segmenter();

/** @param {import("./connection.js").Connection} connection */
export function sendText(connection) {
  const keys = byId("keys", HTMLInputElement);
  const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;
  /** @type {string | undefined} The text of the composition in progress, as the page has it. */
  let composed;
  /** @type {number | undefined} */
  let fieldId;
  let tappedAt = -Infinity;
  let blurTimer = 0;

  /** @param {typeof ENTER} key */
  function press(key) {
    const event = { ...key, modifiers: 0, repeat: false };
    connection.perform("key", { ...event, down: true });
    connection.perform("key", { ...event, down: false, text: "" });
  }

  /** @param {string} text Pages that move on after each digit of a code need it key by key. */
  function type(text) {
    if (/^[a-z\d]{1,16}$/i.test(text)) {
      for (const key of text)
        press({ key, code: "", key_code: key.toUpperCase().charCodeAt(0), text: key });
    } else if (text) connection.perform("text", { text });
  }

  /**
   * A phone's keyboard composes every word, and repeats all of it with each letter. Only the
   * difference is sent, because the page may have moved the focus since the last letter.
   * @param {string} text
   */
  function typeDifference(text) {
    const before = split(composed ?? "");
    const after = split(text);
    const differsAt = before.findIndex((letter, index) => letter !== after[index]);
    const kept = differsAt < 0 ? before.length : differsAt;
    before.slice(kept).forEach(() => press(BACKSPACE));
    type(after.slice(kept).join(""));
  }

  /** Makes the input method start afresh. The page keeps what has been composed so far. */
  function abandonComposition() {
    if (composed === undefined) return;
    composed = undefined;
    keys.blur();
    keys.value = "";
    keys.focus({ preventScroll: true });
  }

  keys.addEventListener("beforeinput", (event) => {
    if (event.isComposing || event.inputType.includes("Composition")) return;
    event.preventDefault();
    if (event.inputType === "deleteContentBackward") press(BACKSPACE);
    else if (event.inputType === "insertLineBreak") press(ENTER);
    else type(event.data ?? "");
  });
  keys.addEventListener("compositionstart", () => (composed = ""));
  keys.addEventListener("compositionupdate", ({ data }) => {
    if (composed === undefined) return;
    if (isTouchScreen()) typeDifference(data);
    else connection.perform("compose", { text: data });
    composed = data;
  });
  keys.addEventListener("compositionend", ({ data }) => {
    keys.value = "";
    if (composed === undefined) return;
    if (isTouchScreen()) typeDifference(data);
    else connection.perform(data ? "text" : "compose", { text: data });
    composed = undefined;
  });

  byId("picture").addEventListener("pointerdown", abandonComposition, true);
  byId("picture").addEventListener("pointerup", ({ pointerType }) => {
    if (pointerType === "touch") tappedAt = performance.now();
  });
  connection.on("field", ({ field }) => {
    if (field?.id === fieldId) return;
    fieldId = field?.id;
    abandonComposition();
    clearTimeout(blurTimer);
    if (field) {
      // A phone's keyboard shows and learns what is typed, except into a password field.
      keys.type = field.input_mode === "password" && isTouchScreen() ? "password" : "text";
      keys.inputMode = /^(none|password)$/.test(field.input_mode) ? "text" : field.input_mode;
    }
    const wasTapped = performance.now() - tappedAt < TAP_WINDOW_MS;
    if (!wasTapped) return;
    if (field && field.input_mode !== "none") keys.focus({ preventScroll: true });
    else blurTimer = setTimeout(() => keys.blur(), BLUR_DELAY_MS);
  });
}

/** @type {(text: string) => string[]} Splits text into what Backspace deletes at a time. */
function split(text) {
  return [...graphemes.segment(text)].map(({ segment }) => segment);
}
