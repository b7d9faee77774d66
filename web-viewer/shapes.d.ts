// The shapes of what the server sends. docs/openapi.json and docs/viewer.md describe them.

interface SessionEvent {
  type: string;
  time: string;
  action?: string;
  detail?: string;
  error?: string | null;
  host?: string;
  port?: number;
  rule?: string | null;
  reason?: string;
  path?: string;
  name?: string;
  handed_back?: boolean;
  success?: boolean;
  checkpoint_id?: string;
  end_reason?: string;
}

interface Session {
  id: string;
  state: string;
  cdp_url: string | null;
  viewer_url: string | null;
  recording_url: string | null;
  presence: { viewers: number; human_in_control: boolean; human_requested: string | null } | null;
  created_at: string;
  ended_at: string | null;
  end_reason: string | null;
  end_detail: string | null;
  isolation: string;
  browser: string;
  record: boolean;
  metadata: Record<string, unknown>;
}

interface Status {
  node: string | null;
  version: string;
  backend: string;
  isolation: string;
  emulated: boolean;
  missing_layers: { layer: string; reason: string }[];
  browser_version: string;
  sessions_running: number;
  sessions_paused: number;
  sessions_max: number;
  pool_ready: number;
  pool_size: number;
  draining: boolean;
}

interface Listing<Item> {
  items: Item[];
  next_cursor: string | null;
}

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
}

interface PageView {
  tabs: { id: string; title: string; url: string }[];
  current: string;
  is_loading: boolean;
  has_crashed: boolean;
  can_go_back: boolean;
  can_go_forward: boolean;
  dialog: PageDialog | null;
}

interface Room {
  control: "agent" | "you" | "other";
  reason: string | null;
  viewers: number;
}

interface Choice {
  label: string;
  group: string;
  disabled: boolean;
  selected: boolean;
}

interface Refusal {
  code: string;
  detail: string;
  end_reason?: string | null;
}

/** Each message of a viewer's socket by its type, and three that the connection itself adds. */
interface Messages {
  hello: Hello;
  view: PageView;
  room: Room;
  events: { items: SessionEvent[] };
  cursor: { shape: string };
  answer: { sdp: string };
  no_webrtc: { detail: string };
  select: { options: Choice[]; left_out: number };
  file_chooser: { multiple: boolean };
  copied: { text: string; truncated: boolean };
  error: { detail: string };
  closed: Refusal;
  frame: { isKey: boolean; data: Uint8Array<ArrayBuffer> };
  dropped: object;
}

interface AuditRecord {
  type: string;
  time: string;
  tenant: string;
  actor: string;
  hash: string;
  has_payload: boolean;
  usage?: Record<string, (number | null)[]>;
  [field: string]: unknown;
}
