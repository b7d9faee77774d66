// Says in the viewer's bar and title what state the session is in, and who has control.

import { byId } from "../dom.js";

/** @param {ViewerState} state */
export function showStatus(state) {
  const { phase, view, room, transport, isPaused } = state;
  document.body.dataset.control = room?.control ?? "";
  document.body.dataset.phase = phase;
  document.body.toggleAttribute("data-paused", isPaused);
  byId("status-text").textContent = connectionStatus(state);
  byId("fallback").textContent = (phase === "live" && transport?.why) || "";
  byId("viewers").hidden = !room || room.viewers < 2;
  byId("viewer-count").textContent = `${room?.viewers} watching`;
  byId("driver").textContent = room && !isPaused ? whoHasControl(room) : "";
  byId("view-only").hidden = !room || state.hello?.access === "control";

  const title = view?.tabs.find(({ id }) => id === view.current)?.title;
  const news = room?.reason && room.control === "agent" ? "Help wanted" : title;
  document.title = news && phase === "live" ? `${news} · Glovebox` : "Glovebox";
}

/** @type {(state: ViewerState) => string} */
function connectionStatus({ phase, closed, transport, dropCause, isPaused }) {
  if (isPaused) return "Paused";
  switch (phase) {
    case "connecting":
      return "Connecting";
    case "reconnecting":
      return dropCause === "rollback" ? "Rolling back" : "Reconnecting";
    case "live":
      return `Live · ${transport?.label}`;
    case "closed":
      return closed?.code === "session_ended" ? "Ended" : "Closed";
  }
}

/** @type {(room: Room) => string} */
function whoHasControl({ control, reason, is_agent_waiting, is_holder_away }) {
  if (control === "you") return "You have control";
  if (control === "other")
    return is_holder_away ? "The person in control has disconnected" : "Someone else has control";
  if (!reason) return "The agent is driving";
  return is_agent_waiting ? "The agent is waiting" : "The agent has stopped waiting";
}
