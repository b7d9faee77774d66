// An ended session: its recording, beside a timeline that seeks in it.

import { call, explain, send } from "./api.js";
import { factsOf, nameOf } from "./cards.js";
import { byId, make, toast } from "./dom.js";
import { entry } from "./timeline.js";

/** Choosing an event plays from this many seconds before it. */
const LEAD_S = 0.3;

const [box, list] = [byId("review", HTMLDialogElement), byId("timeline")];
const player = byId("player", HTMLVideoElement);

/** @type {{ at: number, row: HTMLElement }[]} */
let moments = [];
let opened = 0;

/** @param {string} id */
async function eventsOf(id) {
  /** @type {SessionEvent[]} */
  const events = [];
  for (let cursor = ""; ;) {
    /** @type {Listing<SessionEvent>} */
    const page = await call("GET", `sessions/${id}/events?limit=1000${cursor}`);
    events.push(...page.items);
    if (!page.next_cursor) return events;
    cursor = `&cursor=${page.next_cursor}`;
  }
}

/** @param {number} seconds */
const clock = (seconds) =>
  `${Math.floor(seconds / 60)}:${`${Math.floor(seconds % 60)}`.padStart(2, "0")}`;

/**
 * @param {Session} session
 * @param {() => void} onDeleted
 */
export async function review(session, onDeleted) {
  const [turn, url] = [++opened, session.recording_url];
  byId("review-title").textContent = nameOf(session);
  byId("review-facts").textContent = factsOf(session);
  byId("no-recording").hidden = Boolean(url);
  byId("no-recording-why").textContent = session.record
    ? "Its recording has been deleted."
    : "A session that is created with record: true has one.";
  player.hidden = byId("download").hidden = byId("delete").hidden = !url;
  if (url) player.src = url;
  Object.assign(byId("download"), { href: url ?? "", download: `${session.id}.mp4` });
  byId("delete").onclick = async () => {
    if (!confirm("Delete this recording for good?")) return;
    await send("DELETE", `sessions/${session.id}/recording`).then(onDeleted, (e) =>
      toast(explain(e)),
    );
    box.close();
  };
  moments = [];
  list.replaceChildren();
  box.showModal();

  const events = await eventsOf(session.id).catch((error) => toast(explain(error)));
  if (!events || turn !== opened) return;
  const start = events.find(({ type }) => type === "recording_started")?.time ?? session.created_at;
  for (const event of events) {
    const at = Math.max(0, (Date.parse(event.time) - Date.parse(start)) / 1000);
    const content = entry(event, clock(at));
    if (!content) continue;
    const onclick = () => (player.currentTime = Math.max(0, at - LEAD_S));
    const row = make("li", {}, url ? make("button", { onclick }, content) : content);
    moments.push({ at, row });
    list.append(row);
  }
}

player.addEventListener("timeupdate", () => {
  const now = moments.findLast(({ at }) => at <= player.currentTime + LEAD_S + 0.01)?.row;
  if (now?.ariaCurrent) return;
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  now?.setAttribute("aria-current", "true");
  now?.scrollIntoView({ block: "nearest" });
});
byId("review-close").onclick = () => box.close();
box.addEventListener("close", () => {
  player.removeAttribute("src");
  player.load();
});
