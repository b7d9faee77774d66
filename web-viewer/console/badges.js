// The badges that show a session's state, and the people in it.

import { inWords } from "./format.js";
import { pill } from "./widgets.js";

/** The reasons for an end that are not failures. */
const ORDERLY = [
  "deleted",
  "disconnected",
  "browser_closed",
  "timeout",
  "idle_timeout",
  "server_shutdown",
];

/** @param {string | null | undefined} endReason */
export const isFailure = (endReason) => Boolean(endReason && !ORDERLY.includes(endReason));

/** @param {{ state: string, end_reason?: string | null }} session */
export function stateBadge({ state, end_reason }) {
  if (isFailure(end_reason)) return pill("bad", "Failed");
  return pill({ running: "good", paused: "warn" }[state] ?? "", inWords(state));
}

/** @param {SessionSummary} session */
export function presenceBadges({ presence, record }) {
  if (!presence) return [];
  return [
    presence.human_requested && pill("person", "Help wanted"),
    presence.human_in_control && pill("person", "Person in control"),
    record && pill("", "Recorded"),
    presence.viewers > 0 && pill("", `${presence.viewers} watching`),
  ].flatMap((badge) => badge || []);
}
