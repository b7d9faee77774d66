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
