// "Log in once": a person signs in to a site by hand, in a session that saves the login to a profile.

import { make } from "../dom.js";
import { whyEnded } from "../timeline.js";
import { explain } from "./api.js";
import { showDialog, textOf } from "./dialog.js";
import { openFirstPage } from "./new-session.js";
import { addressOf, go } from "./router.js";
import { controlLink, framedViewerUrl, openViewer } from "./session-actions.js";
import { EventReader } from "./session-events.js";
import { Loaded, button, field, input, pageHeading } from "./widgets.js";

const STEPS =
  "Take control, and sign in to the site. Then choose Save and finish. The profile is also saved as you go.";

/**
 * @param {import("./api.js").Api} api
 * @param {string} profile its name, or nothing to ask for one
 */
export function askToLogIn(api, profile) {
  const name = input("profile", {
    value: profile,
    required: true,
    placeholder: "A new name, or an existing one",
  });
  const page = input("url", {
    inputMode: "url",
    required: true,
    placeholder: "https://",
    autofocus: Boolean(profile),
  });
  showDialog({
    title: "Log in once",
    content: [field("Profile", name), field("Login page", page)],
    submitLabel: "Open a browser",
    async submit(values) {
      const profile = textOf(values, "profile");
      /** @type {Session} */
      const { id } = await api.post("sessions", {
        profile,
        metadata: { name: `Log in to ${profile}` },
      });
      await openFirstPage(api, id, textOf(values, "url"));
      go(addressOf(`login/${id}`));
    },
  });
}

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function loginView({ api, updates, signal, id }) {
  const content = new Loaded();

  async function read() {
    /** @type {Session} */
    const session = await api.get(`sessions/${id}`);
    const { profile, save_profile, state, end_reason } = session;
    if (!profile || !save_profile) throw new Error("This session does not save a profile.");
    if (state !== "ended") return { profile, link: await controlLink(api, session) };
    return { profile, end_reason, events: await new EventReader(api, id).readNew() };
  }

  /** @param {string} link */
  function viewer(link) {
    const finish = () => api.delete(`sessions/${id}`).then(load);
    const buttons = make(
      "div",
      { className: "buttons" },
      button("Open in a new tab", () => openViewer(api, id)),
      button("Save and finish", finish, { className: "primary", icon: "check" }),
    );
    const frame = make("iframe", {
      id: "login-viewer",
      className: "card",
      title: "The browser to log in with",
      src: framedViewerUrl(link),
      allow: "autoplay; clipboard-read; clipboard-write; fullscreen",
    });
    return [make("div", { className: "heading" }, make("p", {}, STEPS), buttons), frame];
  }

  /** @returns {Promise<void>} */
  function load() {
    return content.load(read, ({ profile, link, end_reason, events }) => {
      title.textContent = `Log in to ${profile}`;
      if (link) return viewer(link);
      const back = make("a", { href: addressOf("profiles") }, "Back to the profiles");
      return [outcome(profile, end_reason, events ?? []), make("p", {}, back)];
    });
  }

  let wasOpen = updates.sessions.has(id);
  updates.follow(signal, () => {
    if (wasOpen && !updates.sessions.has(id)) load();
    wasOpen = updates.sessions.has(id);
  });
  const heading = pageHeading("Log in once");
  const title = heading.children[0];
  load();
  return { element: make("div", { className: "stack" }, heading, content.element) };
}

/**
 * Only the session's events show whether anything was saved.
 *
 * @param {string} profile
 * @param {string | null | undefined} endReason
 * @param {SessionEvent[]} events
 */
function outcome(profile, endReason, events) {
  const last = events.findLast(({ type }) => type.startsWith("profile_"));
  const early =
    endReason !== "deleted" && ` The session ended before you finished. ${whyEnded(endReason)}`;
  const leftOut = events
    .filter(({ type }) => type === "state_left_out")
    .map(({ detail }) => make("p", {}, `Left out: ${detail}`));
  /** @type {(tone: string, headline: string, text: string) => HTMLElement} */
  const notice = (tone, headline, text) =>
    make(
      "div",
      { className: `notice ${tone}`, role: "status" },
      make("strong", {}, headline),
      make("p", {}, text, early),
      ...leftOut,
    );

  if (!last)
    return notice("warn", "Nothing was saved.", "No cookies or storage changed in the browser.");
  if (last.type === "profile_not_saved") {
    return notice("bad", "The last changes were not saved.", explain(last.detail));
  }
  const use = `To start logged in, create a session with profile=${profile}.`;
  return notice(early ? "warn" : "good", `Saved as version ${last.version} of ${profile}.`, use);
}
