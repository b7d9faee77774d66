// The table of sessions, which the server searches and filters.

import { make } from "../dom.js";
import { END_REASONS } from "../timeline.js";
import { presenceBadges, stateBadge } from "./badges.js";
import { PAGE_SIZE, fillForm, filterForm, pageLinks, queryForServer } from "./filters.js";
import { dateTime, duration, inWords, nameOf, plain } from "./format.js";
import { newSessionButton } from "./new-session.js";
import { addressOf } from "./router.js";
import { throttled } from "./throttle.js";
import { Loaded, emptyNote, field, input, pageHeading, pill, select, table } from "./widgets.js";

const REFRESH_INTERVAL_MS = 1000;

/** @type {Record<string, (session: Session) => import("./widgets.js").Child>} */
const COLUMNS = {
  Session: (session) => {
    const name = nameOf(session);
    const link = make("a", { href: addressOf(`sessions/${session.id}`) }, make("bdi", {}, name));
    const id = name !== session.id && make("code", { className: "muted" }, session.id);
    return make("div", { className: "name" }, link, id);
  },
  State: (session) => {
    const recorded = session.ended_at && session.recording_url && pill("", "Recorded");
    const badges = [stateBadge(session), ...presenceBadges(session), recorded];
    return make("div", { className: "pills" }, ...badges);
  },
  Started: ({ created_at }) => make("time", { dateTime: created_at }, dateTime(created_at)),
  Lasted: ({ created_at, ended_at }) =>
    ended_at && duration(Date.parse(ended_at) - Date.parse(created_at)),
  "End reason": ({ end_reason }) => end_reason && inWords(end_reason),
  Metadata: ({ metadata }) => {
    const entries = Object.entries(metadata).filter(([key]) => key !== "name");
    const text = entries.map(([key, value]) => `${key}=${plain(value)}`).join("  ");
    return text && make("bdi", { className: "clipped muted", title: text }, text);
  },
};

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function sessionsView(context) {
  const { api, updates, signal } = context;
  const form = filterForm("sessions", filterFields());
  const results = new Loaded();
  let query = new URLSearchParams();

  const load = () =>
    results.load(
      async () => {
        /** @type {Listing<Session>} */
        const page = await api.get(`sessions?${toServerQuery(query)}`);
        return { ...page, address: `${query}` };
      },
      ({ items, next_cursor }) => {
        const none = query.size > 0 ? "No session matches." : "There are no sessions yet.";
        const list = items.length > 0 ? table("Sessions", COLUMNS, items) : emptyNote(none);
        return [list, pageLinks("sessions", query, next_cursor)];
      },
    );
  updates.addEventListener("listchange", throttled(REFRESH_INTERVAL_MS, signal, load), { signal });

  const heading = pageHeading("Sessions", newSessionButton(context));
  return {
    element: make("div", { id: "sessions", className: "stack" }, heading, form, results.element),
    showQuery(shown) {
      query = shown;
      fillForm(form, query);
      return load();
    },
  };
}

function filterFields() {
  /** @type {(name: string, codes: string[]) => HTMLElement} */
  const choice = (name, codes) => {
    /** @type {[string, string][]} */
    const options = codes.map((code) => [code, inWords(code)]);
    return select(name, [["", "Any"], ...options]);
  };
  const words = input("q", { type: "search", placeholder: "Such as checkout, or team=billing" });
  return [
    Object.assign(field("Name, id or metadata", words), { className: "wide" }),
    field("State", choice("state", ["running", "paused", "ended"])),
    field("End reason", choice("end_reason", END_REASONS)),
    field("From", input("from", { type: "date" })),
    field("To", input("to", { type: "date" })),
  ];
}

/**
 * The address has days in the person's time zone, of which both count. The server takes instants.
 *
 * @param {URLSearchParams} address
 */
function toServerQuery(address) {
  const query = queryForServer(address);
  const from = query.get("from");
  const to = query.get("to");
  if (from) query.set("since", startOfDay(from, 0));
  if (to) query.set("until", startOfDay(to, 1));
  query.delete("from");
  query.delete("to");
  query.set("limit", `${PAGE_SIZE}`);
  return query;
}

/**
 * @param {string} day
 * @param {number} daysLater
 */
function startOfDay(day, daysLater) {
  const date = new Date(`${day}T00:00`);
  if (Number.isNaN(date.getTime())) throw new Error(`"${day}" is not a date such as 2030-01-31.`);
  date.setDate(date.getDate() + daysLater);
  return date.toISOString();
}
