// One session's page. While the session is open, pushed updates keep the page current.

import { make } from "../dom.js";
import { usageCharts } from "./charts.js";
import { nameOf } from "./format.js";
import { Recording } from "./recording.js";
import { recordList } from "./records.js";
import { addressOf } from "./router.js";
import { EventReader } from "./session-events.js";
import { endNotice, metadataFacts, optionFacts, sessionHeading } from "./session-facts.js";
import { fileTable, hostTable } from "./session-lists.js";
import { throttled } from "./throttle.js";
import {
  Loaded,
  button,
  emptyNote,
  pageHeading,
  problemNote,
  replaceButtons,
  section,
} from "./widgets.js";

const REFRESH_INTERVAL_MS = 1500;
const CHART_INTERVAL_MS = 4000;
const LATEST_RECORDS = 20;

/** The events after which the session may have other files. */
const FILE_EVENTS = ["download_saved", "code_ran", "rolled_back", "control_released"];

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function sessionView(context) {
  return new SessionPage(context);
}

class SessionPage {
  #problem = make("div", { className: "stack" });
  #heading = make("div", { className: "stack" }, pageHeading("Session"), emptyNote("Loading…"));
  element = make("div", { id: "session", className: "stack" }, this.#heading, this.#problem);
  #usage = new Loaded();
  #hosts = new Loaded();
  #files = new Loaded();
  #records = new Loaded();
  #context;
  #events;
  #recording;
  /** @type {Session | undefined} */
  #session;
  /** The session's state when its files and its usage were last loaded. */
  #loadedState = "";

  /** @param {ViewContext} context */
  constructor(context) {
    const { api, updates, signal, id } = context;
    this.#context = context;
    this.#events = new EventReader(api, id);
    const refresh = throttled(REFRESH_INTERVAL_MS, signal, () => this.#refresh());
    const refreshUsage = throttled(CHART_INTERVAL_MS, signal, () => this.#loadUsage());
    this.#recording = new Recording(context, () => this.#refresh());

    let last = updates.sessions.get(id);
    updates.follow(signal, () => {
      const live = updates.sessions.get(id);
      /** @param {LiveSession | undefined} session */
      const gist = (session) =>
        JSON.stringify([session?.revision, session?.state, session?.presence]);
      if (gist(live) !== gist(last)) refresh();
      if (this.#session && live && live.sampled_ms !== last?.sampled_ms) refreshUsage();
      last = live;
    });
    // A session can end between being read and the first update, which then does not mention it.
    const refreshIfMissed = () =>
      this.#session && this.#session.state !== "ended" && !updates.sessions.has(id) && refresh();
    updates.addEventListener("listchange", refreshIfMissed, { signal });
    updates.addEventListener("reconnect", refresh, { signal });
    refresh();
  }

  async #refresh() {
    const { api, id } = this.#context;
    try {
      /** @type {Session} */
      const session = await api.get(`sessions/${id}`);
      this.#show(session);
      const added = await this.#events.readNew();
      this.#recording.showEvents(session, this.#events.all);
      this.#problem.replaceChildren();
      const hasNewState = session.state !== this.#loadedState;
      this.#loadedState = session.state;
      // Listing the files counts as a use of the session, which would keep an idle one from ending.
      const hasNewFiles = hasNewState || added.some(({ type }) => FILE_EVENTS.includes(type));
      await Promise.all([
        this.#loadHosts(),
        this.#loadRecords(),
        hasNewFiles && this.#loadFiles(session),
        hasNewState && this.#loadUsage(),
      ]);
    } catch (error) {
      if (!this.#session) this.#heading.replaceChildren(pageHeading("Session"));
      this.#problem.replaceChildren(
        problemNote(error),
        button("Try again", () => this.#refresh()),
      );
    }
  }

  /** @param {Session} session */
  #show(session) {
    /** @param {Session | undefined} one */
    const gist = (one) => JSON.stringify([one?.state, one?.presence]);
    if (!this.#session) this.#addSections(session);
    if (gist(session) !== gist(this.#session)) {
      const ending = session.state === "ended" ? [endNotice(session)] : [];
      replaceButtons(this.#heading, [sessionHeading(this.#context, session), ...ending]);
    }
    this.#session = session;
    this.#recording.showSession(session);
  }

  /** @param {Session} session */
  #addSections(session) {
    const { identity, id, setTitle } = this.#context;
    setTitle(nameOf(session));
    const mayAudit = identity.scopes.includes("audit");
    const allRecords = make("a", { href: addressOf("audit", { session_id: id }) }, "All records");
    const noAudit = emptyNote("Reading the audit log needs a key with the scope audit.");
    // An upload has no event, so the page cannot know of it.
    const refreshFiles = button("Refresh", () => this.#loadFiles(this.#session ?? session), {
      className: "plain",
      icon: "reload",
      ariaLabel: "Refresh the files",
    });
    /** @param {HTMLElement[]} sections */
    const column = (...sections) => make("div", { className: "stack" }, ...sections);
    this.element.append(
      this.#recording.element,
      section("Usage", this.#usage.element),
      make(
        "div",
        { className: "columns" },
        column(
          section("Hosts", this.#hosts.element),
          section("Files", this.#files.element, refreshFiles),
        ),
        column(
          section("Metadata", metadataFacts(session)),
          section("Options", optionFacts(session)),
        ),
      ),
      section("Audit records", mayAudit ? this.#records.element : noAudit, mayAudit && allRecords),
    );
  }

  #loadUsage() {
    const { api, id } = this.#context;
    return this.#usage.load(() => api.get(`sessions/${id}/usage`), usageCharts);
  }

  #loadHosts() {
    const { api, id } = this.#context;
    const read = async () => {
      /** @type {Listing<ReachedHost>} */
      const { items } = await api.get(`sessions/${id}/hosts`);
      const isAboutHosts = (/** @type {SessionEvent} */ { type }) =>
        type.startsWith("network_") || type === "events_truncated";
      return { reached: items, events: this.#events.all.filter(isAboutHosts) };
    };
    return this.#hosts.load(read, hostTable);
  }

  /** @param {Session} session */
  #loadFiles({ id, state }) {
    const { api } = this.#context;
    const read = async () => {
      /** @type {{ items: FileEntry[] }} */
      const { items } = await api.get(`sessions/${id}/files`);
      return { files: items, hasEnded: state === "ended" };
    };
    return this.#files.load(read, (listing) => fileTable(api, id, listing));
  }

  async #loadRecords() {
    const { api, id, identity } = this.#context;
    // New records would close the one that the person is reading.
    const isBeingRead = this.#records.element.querySelector("details[open]");
    if (!identity.scopes.includes("audit") || isBeingRead) return;
    /** @type {() => Promise<Listing<AuditRecord>>} */
    const read = () => api.get(`audit?session_id=${id}&limit=${LATEST_RECORDS}`);
    await this.#records.load(read, ({ items, next_cursor }) => [
      items.length > 0 ? recordList(this.#context, items) : emptyNote("Its records have expired."),
      next_cursor && make("p", { className: "muted" }, `These are the latest ${LATEST_RECORDS}.`),
    ]);
  }
}
