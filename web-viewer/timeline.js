// Puts a session's events into words, for the viewer's list and the console's timeline.

import { icon, make } from "./dom.js";

/** @typedef {import("./dom.js").Icon} Icon */

/** @type {Record<string, [Icon, string]>} */
const ACTIONS = {
  back: ["back", "Go back"],
  check: ["check", "Tick"],
  click: ["click", "Click"],
  dialog: ["window", "Answer a dialog"],
  drag: ["click", "Drag"],
  evaluate: ["play", "Run a script"],
  fill: ["keyboard", "Fill in"],
  forward: ["forward", "Go forward"],
  hover: ["click", "Hover"],
  navigate: ["globe", "Open"],
  press: ["keyboard", "Press a key"],
  reload: ["reload", "Reload"],
  resize: ["window", "Resize"],
  scroll: ["scroll", "Scroll"],
  select: ["check", "Choose"],
  tabs: ["window", "Tabs"],
  type: ["keyboard", "Type"],
  upload: ["download", "Upload"],
  wait: ["dot", "Wait"],
};

/** @type {Record<string, string>} */
const ENDINGS = {
  browser_closed: "Its agent closed the browser.",
  browser_crashed: "The browser crashed.",
  browser_unresponsive: "The browser stopped answering.",
  deleted: "It was ended on request.",
  disconnected: "Its agent disconnected.",
  idle_timeout: "It went unused for too long.",
  node_lost: "Its node died, or was cut off.",
  out_of_memory: "The browser ran out of memory.",
  protocol_violation: "Its sandbox misbehaved, and was stopped.",
  sandbox_failed: "Its sandbox failed.",
  server_crashed: "The server died while it ran.",
  server_shutdown: "The server was stopped.",
  timeout: "It reached its time limit.",
};

/** @type {Record<string, string>} */
const APPROVAL_ENDINGS = {
  approved: "Request approved",
  expired: "Request not approved in time",
  refused: "Request refused",
  withdrawn: "Request withdrawn",
};

export const END_REASONS = Object.keys(ENDINGS);

/** @param {string | null | undefined} reason */
export const whyEnded = (reason) => ENDINGS[reason ?? ""] ?? "";

/**
 * A connection that was closed before it named its destination has no host.
 *
 * @param {{ host?: string, port?: number }} target
 */
export const destinationOf = ({ host, port }) =>
  host ? `${host}:${port}` : "No destination named";

/** @param {SessionEvent} event */
const describeDenial = (event) =>
  [destinationOf(event), event.rule, event.request].filter(Boolean).join(" · ");

/**
 * @param {SessionEvent} event
 * @returns {[tone: string, icon: Icon, title: string, detail?: string] | undefined}
 */
function words(event) {
  const { action = "", detail, rule } = event;
  switch (event.type) {
    case "action": {
      const [shape, title] = ACTIONS[action] ?? ["dot", action];
      if (!event.error) return ["", shape, title, detail];
      return ["warn", "warning", `${title} failed`, event.error.replaceAll("_", " ")];
    }
    case "network_denied":
      return ["bad", "blocked", "Denied", describeDenial(event)];
    case "scope_would_stop":
      return ["warn", "blocked", "A scope would have stopped", describeDenial(event)];
    case "scope_narrowed":
      return ["quiet", "check", "Scope narrowed"];
    case "approval_requested":
      return ["person", "person", "Approval requested", `${event.method} ${event.url}`];
    case "approval_ended":
      return ["person", "person", APPROVAL_ENDINGS[event.state ?? ""] ?? "Approval ended"];
    case "network_failed":
      return ["warn", "warning", "Unreachable", destinationOf(event)];
    case "tunnel_opened":
      return ["quiet", "check", "Tunnel to the client opened", event.addresses?.join(", ")];
    case "download_saved":
      return ["", "download", "Downloaded", event.path];
    case "download_failed":
      return ["warn", "warning", "Download failed", event.name];
    case "code_ran":
      if (event.success) return ["", "play", "Ran code"];
      return ["warn", "warning", "Code failed", rule ?? undefined];
    case "secret_used":
      return ["", "check", "Used a secret", `${event.name} · ${destinationOf(event)}`];
    case "profile_saved":
      return ["quiet", "check", "Profile saved", `${event.name} · version ${event.version}`];
    case "profile_not_saved":
      return ["warn", "warning", "Profile not saved", detail];
    case "state_left_out":
      return ["warn", "warning", "State left out", detail];
    case "client_dropped":
      return ["warn", "warning", "Client cut off", `${detail} · ${rule}`];
    case "checkpoint_created":
      return ["quiet", "copy", "Checkpoint saved", event.checkpoint_id];
    case "rolled_back":
      return ["quiet", "reload", "Rolled back", event.checkpoint_id];
    case "resource_limit":
    case "events_truncated":
      return ["bad", "warning", "Limit reached", `${detail} · ${rule}`];
    case "recording_stopped":
      return ["warn", "warning", "Recording stopped", detail];
    case "stream_failed":
      return ["warn", "warning", "Video stopped", detail];
    case "human_requested":
      return ["person", "person", "Help requested", event.reason];
    case "note_left":
      return ["person", "note", "Note left", event.note];
    case "control_taken":
      return ["person", "person", "A person took control"];
    case "control_released":
      return ["person", "person", event.handed_back ? "Control handed back" : "The person left"];
    case "session_started":
      return ["quiet", "power", "Session started"];
    case "session_paused":
      return ["quiet", "pause", "Paused"];
    case "session_resumed":
      return ["quiet", "play", "Resumed"];
    case "pause_failed":
      return ["warn", "warning", "Pausing or waking failed", detail];
    case "session_ended":
      return ["quiet", "power", "Session ended", whyEnded(event.end_reason)];
  }
}

/**
 * The content of an event's row, unless it is one that people need not see.
 *
 * @param {SessionEvent} event
 * @param {string} when
 */
export function entry(event, when) {
  const [tone, shape, title, detail] = words(event) ?? [];
  if (!shape) return;
  return make(
    "span",
    { className: `entry ${tone}` },
    make("span", { className: "mark" }, icon(shape)),
    make("span", { className: "what" }, title),
    make("time", { dateTime: event.time }, when),
    detail && make("span", { className: "detail", title: detail }, make("bdi", {}, detail)),
  );
}
