/** This is all that the viewer knows. Each of its parts is shown it after every change. */
interface ViewerState {
  phase: "connecting" | "live" | "reconnecting" | "closed";
  hasControl: boolean;
  isPaused: boolean;
  hello?: Hello;
  view?: PageView;
  room?: Room;
  closed?: Refusal;
  dropCause?: Messages["dropped"]["cause"];
  transport?: import("./video.js").Transport;
}
