// Carries a viewer's identity and unsent work across a reload.
//
// The tab's storage holds them only between two pages. A duplicated tab or a second frame would
// otherwise find them there, and pass for this viewer.

/**
 * @typedef {object} Memory
 * @property {string} viewerId The secret by which the server recognises this viewer.
 * @property {boolean} hadControl
 * @property {string} note The text in the note's field.
 * @property {string} noteId This is set while the note has been sent, but not acknowledged.
 * @property {boolean} isHandingBack
 * @property {boolean} fitsScreen
 */

/** @returns {string} */
export function randomId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** @type {(session: string) => Memory} Returns an object whose changes outlast a reload. */
export function openMemory(session) {
  const key = `glovebox-viewer-${session}`;
  /** @type {Memory} */
  const memory = {
    viewerId: randomId().padEnd(16, "-"),
    hadControl: false,
    note: "",
    noteId: "",
    isHandingBack: false,
    fitsScreen: false,
  };
  try {
    Object.assign(memory, JSON.parse(sessionStorage.getItem(key) ?? "{}"));
    sessionStorage.removeItem(key);
    addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(memory)));
    addEventListener("pageshow", () => sessionStorage.removeItem(key));
  } catch {
    // A frame of another site may have no storage. After a reload it is a new viewer.
  }
  return memory;
}
