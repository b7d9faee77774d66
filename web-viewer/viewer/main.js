// Puts the viewer's parts together, and tells them what state the session is in.

import { showActivity } from "./activity.js";
import { shareClipboard } from "./clipboard.js";
import { Connection } from "./connection.js";
import { showControl } from "./control.js";
import { showCurtain } from "./curtain.js";
import { showDialogs, showLogins } from "./dialogs.js";
import { byId, drawIcons, toast } from "../dom.js";
import { showDownloads, showFileChoosers } from "./files.js";
import { sendKeys } from "./keyboard.js";
import { showLayout } from "./layout.js";
import { showLists, showPickers, showSuggestions } from "./lists.js";
import { openMemory } from "./memory.js";
import { sendPointer } from "./pointer.js";
import { showStatus } from "./status.js";
import { sendText } from "./text-input.js";
import { showToolbar } from "./toolbar.js";
import { Video } from "./video.js";

const link = new URLSearchParams(location.hash.slice(1));
const session = link.get("session") ?? "";
const memory = openMemory(session);
const token = link.get("token") ?? "";
const connection = new Connection({ session, token, viewerId: memory.viewerId });

/** @type {ViewerState} */
const state = { phase: "connecting", hasControl: false, isPaused: false };

drawIcons();
const parts = [
  showStatus,
  showCurtain(connection),
  showControl(connection, memory),
  showToolbar(connection),
  showDialogs(connection),
  showLogins(connection),
  showLayout(connection, memory),
];
showActivity(connection);
showLists(connection);
showPickers(connection);
// The list of suggestions gets the arrow keys first, so it must listen before the keyboard does.
showSuggestions(connection);
showFileChoosers(connection);
showDownloads(connection);
shareClipboard(connection);
sendKeys(connection);
sendText(connection);
sendPointer(connection, () => state.hasControl);
new Video(connection, (transport) => {
  if (state.phase === "live" && state.transport?.why === transport.why) return;
  if (transport.why) toast(transport.why);
  update({ phase: "live", transport });
});

/** @param {Partial<ViewerState>} change */
function update(change) {
  Object.assign(state, change);
  state.hasControl = state.room?.control === "you";
  for (const show of parts) show(state);
}

connection.on("hello", (hello) => update({ hello, closed: undefined, isPaused: false }));
connection.on("view", (view) => update({ view }));
connection.on("room", (room) => update({ room }));
connection.on("events", ({ items }) => {
  const last = items.findLast(({ type }) => /^session_(paused|resumed)$/.test(type));
  if (last) update({ isPaused: last.type === "session_paused" });
});
connection.on("error", ({ detail }) => toast(detail));
connection.on("dropped", ({ cause }) => {
  const phase = state.hello || cause === "server" ? "reconnecting" : "connecting";
  update({ phase, dropCause: cause, room: undefined });
});
connection.on("closed", (closed) => {
  const view = state.view && { ...state.view, dialog: null, login: null, is_loading: false };
  const isPaused = closed.code === "session_paused";
  update({ phase: "closed", closed, view, isPaused, room: undefined });
});

byId("retry").onclick = () => {
  update({ phase: "connecting", closed: undefined });
  connection.open();
};
addEventListener("hashchange", () => location.reload());

byId("session").textContent = session;
if (link.get("activity") === "0" && !byId("activity").hidden) byId("toggle").click();
update({});
connection.open();
