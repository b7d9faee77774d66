// The viewer: puts its parts together, and shows what state the session is in.

import { Connection } from "./connection.js";
import { byId, drawIcons, icon, make, onSubmit, toast } from "./dom.js";
import { sendKeys } from "./keyboard.js";
import { sendPointer } from "./pointer.js";
import { showDialogs, showFileChoosers, showLists } from "./prompts.js";
import { entry, whyEnded } from "./timeline.js";
import { showToolbar } from "./toolbar.js";
import { Video } from "./video.js";

const MAX_ENTRIES = 300;

/** Control that was lost with the connection is taken again, if it comes back this soon. */
const RETAKE_MS = 30_000;

const link = new URLSearchParams(location.hash.slice(1));
const connection = new Connection(link.get("session") ?? "", link.get("token") ?? "");
const [control, note] = [byId("control", HTMLButtonElement), byId("note", HTMLInputElement)];

/**
 * @type {{
 *   phase: "connecting" | "live" | "reconnecting" | "closed",
 *   hello?: Hello, view?: PageView, room?: Room, closed?: Refusal, isPaused?: boolean,
 *   transport?: import("./video.js").Transport,
 * }}
 */
const state = { phase: "connecting" };
let lostControlAt = -Infinity;

const hasControl = () => state.room?.control === "you";

drawIcons();
const parts = [showToolbar(connection), showDialogs(connection)];
showLists(connection);
showFileChoosers(connection);
sendKeys(connection);
sendPointer(connection, hasControl);
new Video(connection, (transport) => {
  if (state.phase === "live" && state.transport?.why === transport.why) return;
  if (transport.why) toast(transport.why);
  update({ phase: "live", transport });
});

/** @param {Partial<typeof state>} change */
function update(change) {
  const { phase, hello, view, room, transport } = Object.assign(state, change);
  document.body.dataset.control = room?.control ?? "";

  const isEnded = state.closed?.code === "session_ended";
  const isPaused = state.closed ? state.closed.code === "session_paused" : state.isPaused;
  document.body.dataset.phase = phase;
  document.body.toggleAttribute("data-paused", isPaused);
  byId("status").textContent = isPaused
    ? "Paused"
    : {
        connecting: "Connecting",
        reconnecting: "Reconnecting",
        live: `Live · ${transport?.label}`,
        closed: isEnded ? "Ended" : "Closed",
      }[phase];
  byId("fallback").textContent = (phase === "live" && transport?.why) || "";
  byId("viewers").hidden = !room || room.viewers < 2;
  byId("viewer-count").textContent = `${room?.viewers} watching`;

  const mayControl = hello?.access === "control";
  const drivers = {
    agent: room?.reason ? "The agent is waiting" : "The agent is driving",
    you: "You have control",
    other: "Someone else has control",
  };
  byId("driver").textContent = room && !isPaused ? drivers[room.control] : "";
  byId("view-only").hidden = !room || mayControl;
  control.hidden = !room || !mayControl;
  control.disabled = isPaused || room?.control === "other";
  control.textContent = hasControl() ? "Hand back" : "Take control";
  byId("keys", HTMLTextAreaElement).disabled = !hasControl();

  byId("request").hidden = !room?.reason;
  byId("reason").textContent = room?.reason ?? "";
  byId("reply").hidden = !hasControl();

  const title = view?.tabs.find(({ id }) => id === view.current)?.title;
  const news = room?.reason && room.control === "agent" ? "Help wanted" : title;
  document.title = news && phase === "live" ? `${news} · Glovebox` : "Glovebox";
  parts.forEach((show) =>
    show(
      phase === "closed" ? view && { ...view, dialog: null, is_loading: false } : view,
      hasControl(),
    ),
  );
  drawCurtain();
}

/** @type {[import("./dom.js").Icon, string, string]} */
const PAUSED = ["pause", "This session is paused", "It shows here again once it is resumed."];

/** @returns {[import("./dom.js").Icon | null, string, string?] | undefined} */
function curtainWords() {
  const { phase, closed, view } = state;
  if (phase === "connecting") return [null, "Connecting…"];
  if (phase === "reconnecting")
    return [null, "Reconnecting…", "The connection dropped. The session goes on without you."];
  if (phase === "live" && state.isPaused) return PAUSED;
  if (phase === "live")
    return view?.has_crashed
      ? ["warning", "This page has crashed", "Reloading it brings it back."]
      : undefined;
  switch (closed?.code) {
    case "session_ended":
      return ["power", "This session has ended", whyEnded(closed.end_reason)];
    case "session_paused":
      return PAUSED;
    case "link_expired":
      return [
        "link",
        "This link has expired or been revoked",
        "Ask whoever sent it for a new one.",
      ];
    case "unauthorized":
    case "no_control":
    case "not_found":
      return [
        "link",
        "This link does not work",
        "It is incomplete, or the server has restarted since it was made.",
      ];
    default:
      return ["warning", "The viewer has closed", closed?.detail];
  }
}

function drawCurtain() {
  const [shape, title, detail] = curtainWords() ?? [];
  byId("curtain").hidden = !title;
  byId("curtain-mark").replaceChildren(
    shape ? icon(shape) : make("span", { className: "spinner" }),
  );
  byId("curtain-title").textContent = title ?? "";
  byId("curtain-detail").textContent = detail ?? "";
  byId("retry").hidden = state.phase !== "closed" || shape !== "warning";
}

function handBack() {
  connection.send("release", { note: note.value });
  note.value = "";
  control.focus();
}

/** @param {SessionEvent[]} events */
function list(events) {
  const rows = byId("entries");
  const turn = events.findLast(({ type }) => /^session_(paused|resumed)$/.test(type));
  if (turn) update({ isPaused: turn.type === "session_paused" });
  for (const event of events) {
    const row = entry(event, new Date(event.time).toLocaleTimeString([], { hourCycle: "h23" }));
    if (!row) continue;
    // A page that keeps asking for what is denied takes one row.
    const subject = event.host && `${event.type} ${event.host}:${event.port}`;
    const top = rows.firstElementChild;
    if (subject && top?.getAttribute("data-subject") === subject) top.remove();
    rows.prepend(make("li", {}, row));
    if (subject) rows.firstElementChild?.setAttribute("data-subject", subject);
  }
  while (rows.children.length > MAX_ENTRIES) rows.lastElementChild?.remove();
}

connection.on("hello", (hello) => {
  byId("entries").replaceChildren();
  update({ hello, closed: undefined, isPaused: false });
});
connection.on("view", (view) => update({ view }));
connection.on("room", (room) => {
  const isNew = room.control === "you" && !hasControl();
  if (room.control === "agent" && performance.now() - lostControlAt < RETAKE_MS)
    connection.send("take");
  if (room.control !== "other") lostControlAt = -Infinity;
  update({ room });
  // On a phone that would open the keyboard over the page.
  if (isNew && matchMedia("(pointer: fine)").matches && !state.view?.dialog) byId("keys").focus();
});
connection.on("events", ({ items }) => list(items));
connection.on("error", ({ detail }) => toast(detail));
connection.on("dropped", () => {
  if (hasControl()) lostControlAt = performance.now();
  update({ phase: state.hello ? "reconnecting" : "connecting", room: undefined });
});
connection.on("closed", (closed) => update({ phase: "closed", closed, room: undefined }));

control.onclick = () => (hasControl() ? handBack() : connection.send("take"));
onSubmit("reply", handBack);
byId("picture").addEventListener("click", () => {
  if (state.room?.control !== "agent" || state.hello?.access !== "control") return;
  toast("Take control first, to use the page.");
});
byId("retry").onclick = () => {
  update({ phase: "connecting", closed: undefined });
  connection.open();
};
byId("toggle").onclick = () => {
  byId("activity").hidden = !byId("activity").hidden;
  byId("toggle").ariaExpanded = `${!byId("activity").hidden}`;
};
addEventListener("hashchange", () => location.reload());

byId("session").textContent = link.get("session");
if (link.get("activity") === "0") byId("toggle").click();
update({});
connection.open();
