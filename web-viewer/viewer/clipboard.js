// Shares plain text between the person's clipboard and the page's.

import { byId, copyText, toast } from "../dom.js";

const MAX_PASTE = 200_000;

/** The page can fill the clipboard only this soon after a click, or a key that may ask it to. */
const COPY_WINDOW_MS = 3000;

/** @param {import("./connection.js").Connection} connection */
export function shareClipboard(connection) {
  const keys = byId("keys");
  const prompt = byId("copy", HTMLDialogElement);
  let askedAt = -Infinity;
  let usedShortcut = false;

  /** @param {string} text */
  function paste(text) {
    if (text.length > MAX_PASTE) toast("At most 200,000 characters can be pasted at once.");
    else if (text) connection.perform("text", { text, pasted: true });
  }

  keys.addEventListener("paste", (event) => {
    event.preventDefault();
    paste(event.clipboardData?.getData("text/plain") ?? "");
  });
  byId("paste").onclick = () => {
    const refused = () => toast("This browser did not let the viewer read the clipboard.");
    navigator.clipboard.readText().then(paste, refused);
  };
  connection.on("room", ({ control }) => {
    byId("paste").hidden = control !== "you" || !navigator.clipboard;
  });

  keys.addEventListener("keydown", ({ key, keyCode, ctrlKey, metaKey }) => {
    // The key's number is a Latin letter's on every layout.
    const isShortcut = (ctrlKey || metaKey) && /[CX]/.test(String.fromCharCode(keyCode));
    if (!isShortcut && key !== "Enter" && key !== " ") return;
    askedAt = performance.now();
    usedShortcut = isShortcut;
  });
  byId("picture").addEventListener("pointerup", () => {
    askedAt = performance.now();
    usedShortcut = false;
  });

  connection.on("copied", async ({ text, truncated }) => {
    if (performance.now() - askedAt > COPY_WINDOW_MS) return;
    askedAt = -Infinity;
    const copy = async () => {
      const isCopied = await copyText(text);
      if (isCopied && truncated) toast("Only the first 200,000 characters were copied.");
      else if (isCopied && !usedShortcut) toast("The page has copied text to your clipboard.");
      return isCopied;
    };
    if (await copy()) return;
    // Some browsers open the clipboard only during a click, which the page's answer comes after.
    byId("copy-text").textContent = text;
    byId("copy-ok").onclick = async () => {
      if (await copy()) prompt.close();
      else
        toast("This browser does not let the viewer use the clipboard. Select the text instead.");
    };
    if (!prompt.open) prompt.showModal();
  });
  byId("copy-cancel").onclick = () => prompt.close();
  prompt.onclose = () => (byId("copy-text").textContent = "");
}
