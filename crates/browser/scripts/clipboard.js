/** Runs in a helper tab, whose copy and paste commands then carry `text` to and from the clipboard. */
export default function () {
  let text = "";
  addEventListener("copy", (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  });
  addEventListener("paste", (event) => {
    text = event.clipboardData?.getData("text/plain") ?? "";
    event.preventDefault();
  });
  return {
    set: (/** @type {string} */ value) => void (text = value),
    get: (/** @type {number} */ maxLength) => text.slice(0, maxLength).toWellFormed(),
  };
}
