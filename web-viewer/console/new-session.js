// The form that creates a session.

import { make, toast } from "../dom.js";
import { explain } from "./api.js";
import { showDialog, textOf } from "./dialog.js";
import { button, field, input, select } from "./widgets.js";

/** @param {ViewContext} context */
export const newSessionButton = ({ api }) =>
  button("New session", () => showForm(api), { className: "primary", icon: "plus" });

/**
 * Loads a page in a new session. A failure is only reported, because the session is still of use.
 *
 * @param {import("./api.js").Api} api
 * @param {string} id
 * @param {string} url
 */
export async function openFirstPage(api, id, url) {
  await api
    .post(`sessions/${id}/actions`, { type: "navigate", url })
    .catch((error) => toast(`The session has started without its page. ${explain(error)}`));
}

/** @param {import("./api.js").Api} api */
function showForm(api) {
  const browser = select("browser", [
    ["", "Default"],
    ["headless", "Headless shell"],
    ["full", "Full Chromium"],
  ]);
  const size = select("size", [
    ["1280x720", "1280 × 720"],
    ["1920x1080", "1920 × 1080"],
    ["390x844", "390 × 844"],
  ]);
  showDialog({
    title: "New session",
    content: [
      field("Page to open", input("url", { inputMode: "url", placeholder: "Optional" })),
      field("Name", input("name", { placeholder: "Optional" })),
      make("div", { className: "pair" }, field("Browser", browser), field("Size", size)),
      make("label", { className: "tick" }, input("record", { type: "checkbox" }), "Record a video"),
    ],
    submitLabel: "Create",
    submit: (values) => create(api, values),
  });
}

/**
 * @param {import("./api.js").Api} api
 * @param {FormData} values
 */
async function create(api, values) {
  const name = textOf(values, "name");
  const url = textOf(values, "url");
  const [width, height] = textOf(values, "size").split("x").map(Number);
  /** @type {Session} */
  const { id } = await api.post("sessions", {
    browser: textOf(values, "browser") || null,
    viewport: { width, height },
    record: values.has("record"),
    metadata: name ? { name } : {},
  });
  if (url) openFirstPage(api, id, url);
}
