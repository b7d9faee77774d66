// The tenant's profiles.

import { make } from "../dom.js";
import { showDialog } from "./dialog.js";
import { bytes, dateTime } from "./format.js";
import { askToLogIn } from "./login.js";
import { addressOf } from "./router.js";
import { throttled } from "./throttle.js";
import { Loaded, button, emptyNote, pageHeading, table } from "./widgets.js";

const REFRESH_INTERVAL_MS = 3000;

const INTRODUCTION =
  "A profile keeps cookies and storage from one session to the next. A session that is created with its name starts logged in.";

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function profilesView({ api, identity, updates, signal }) {
  const hasSessions = identity.scopes.includes("sessions");
  const mayDelete = identity.scopes.includes("profiles");
  const list = new Loaded();

  /** @param {Profile} profile */
  const savedBy = ({ session_id }) => {
    if (!session_id) return "An import";
    const id = make("code", {}, session_id);
    return hasSessions ? make("a", { href: addressOf(`sessions/${session_id}`) }, id) : id;
  };
  /** @param {Profile} profile */
  const actions = ({ name }) =>
    make(
      "div",
      { className: "buttons" },
      hasSessions &&
        button("Log in again", () => askToLogIn(api, name), {
          ariaLabel: `Log in again to ${name}`,
        }),
      mayDelete &&
        button("Delete profile", () => confirmDelete(name), {
          className: "danger",
          ariaLabel: `Delete profile ${name}`,
        }),
    );
  /** @type {Record<string, (profile: Profile) => import("./widgets.js").Child>} */
  const columns = {
    Profile: ({ name }) => make("strong", {}, name),
    Version: ({ version }) => `${version}`,
    Saved: ({ saved_at }) => make("time", { dateTime: saved_at }, dateTime(saved_at)),
    "Saved by": savedBy,
    Size: ({ size }) => bytes(size),
    Actions: actions,
  };

  /** @type {() => Promise<Listing<Profile>>} */
  const read = () => api.get("profiles");
  const load = () =>
    list.load(read, ({ items }) =>
      items.length > 0
        ? table("Profiles", columns, items)
        : emptyNote("There are no profiles yet."),
    );

  /** @param {string} name */
  function confirmDelete(name) {
    showDialog({
      title: "Delete this profile?",
      content: [make("p", {}, `Every version of ${name} is deleted for good, with its logins.`)],
      submitLabel: "Delete profile",
      isDestructive: true,
      submit: () => api.delete(`profiles/${encodeURIComponent(name)}`).then(load),
    });
  }

  // A session saves its profile when it pauses or ends.
  updates.addEventListener("listchange", throttled(REFRESH_INTERVAL_MS, signal, load), { signal });
  load();
  const logIn = button("Log in once", () => askToLogIn(api, ""), {
    className: "primary",
    icon: "person",
  });
  const heading = pageHeading("Profiles", hasSessions && logIn);
  const introduction = make("p", { className: "muted" }, INTRODUCTION);
  return { element: make("div", { className: "stack" }, heading, introduction, list.element) };
}
