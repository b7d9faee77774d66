// These are the messages that the server sends on a viewer's socket. docs/viewer.md describes them.

interface Hello {
  access: "view" | "control";
  expires_at: string;
  webrtc: boolean;
  ice_server: RTCIceServer | null;
}

interface PageDialog {
  kind: string;
  message: string;
  default_value: string;
  origin: string;
}

interface PageView {
  tabs: { id: string; title: string; url: string; has_dialog: boolean }[];
  current: string;
  is_loading: boolean;
  has_crashed: boolean;
  has_failed_to_load: boolean;
  can_go_back: boolean;
  can_go_forward: boolean;
  dialog: PageDialog | null;
  login: { origin: string; refusals: number } | null;
}

interface Room {
  control: "agent" | "you" | "other";
  is_holder_away: boolean;
  reason: string | null;
  is_agent_waiting: boolean;
  viewers: number;
}

interface Choice {
  label: string;
  group: string;
  disabled: boolean;
  selected: boolean;
}

interface PageField {
  id: number;
  input_mode: string;
  suggestions: { value: string; label: string }[];
}

interface PageDownload {
  name: string;
  state: "running" | "saved" | "failed";
  path: string | null;
  size: number | null;
  detail: string | null;
}

interface Refusal {
  code: string;
  detail: string;
  end_reason?: string | null;
}

/** This lists each message by its type. The connection itself adds `frame` and `dropped`. */
interface Messages {
  hello: Hello;
  view: PageView;
  room: Room;
  events: { items: SessionEvent[] };
  cursor: { shape: string };
  answer: { sdp: string };
  no_webrtc: { detail: string };
  select: { options: Choice[]; left_out: number };
  picker: { kind: string; value: string; min: string; max: string; step: string };
  field: { field: PageField | null };
  file_chooser: { multiple: boolean };
  downloads: { items: PageDownload[] };
  copied: { text: string; truncated: boolean };
  noted: { id: string };
  error: { code?: string; detail: string };
  rolled_back: object;
  closed: Refusal;
  frame: { isKey: boolean; data: Uint8Array<ArrayBuffer> };
  dropped: { cause: "connection" | "server" | "rollback" };
}
