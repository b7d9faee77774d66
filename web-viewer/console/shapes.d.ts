// The shapes of what the server sends the console. docs/openapi.json and docs/console.md describe them.

interface Listing<Item> {
  items: Item[];
  next_cursor: string | null;
}

interface Identity {
  id: string;
  tenant: string;
  name: string;
  scopes: string[];
  expires_at: string | null;
  is_admin: boolean;
  may_use_cdp: boolean;
  managed_tenants: string[];
}

interface MissingLayer {
  layer: string;
  reason: string;
}

interface Status {
  node: string | null;
  version: string;
  backend: string;
  isolation: string;
  emulated: boolean;
  missing_layers: MissingLayer[];
  browser_version: string;
  sessions_running: number;
  sessions_paused: number;
  sessions_max: number;
  pool_ready: number;
  pool_size: number;
  draining: boolean;
}

interface Presence {
  viewers: number;
  human_in_control: boolean;
  human_requested: string | null;
}

/** What a whole session and a pushed one both have. */
interface SessionSummary {
  id: string;
  state: string;
  isolation: string;
  record: boolean;
  created_at: string;
  presence: Presence | null;
}

interface Session extends SessionSummary {
  cdp_url: string | null;
  viewer_url: string | null;
  recording_url: string | null;
  expires_at: string;
  ended_at: string | null;
  end_reason: string | null;
  end_detail: string | null;
  backend: string;
  emulated: boolean;
  image: string | null;
  missing_layers: MissingLayer[];
  start: string;
  browser: string;
  browser_version: string;
  timeout_s: number;
  idle_timeout_s: number;
  pause_after_s: number | null;
  viewport: { width: number; height: number };
  network: { allow?: string[]; deny?: string[]; proxy?: { server: string }; ca_certs?: string[] };
  scopes: { scope: Record<string, unknown>; has_private_data: boolean }[];
  settings: Record<string, unknown>;
  secrets: string[];
  profile: string | null;
  profile_version: number | null;
  save_profile: boolean;
  from_checkpoint: string | null;
  metadata: Record<string, unknown>;
}

interface LiveSession extends SessionSummary {
  name: string | null;
  human_requested_at: string | null;
  revision: number;
  sampled_ms: number | null;
}

interface Update {
  identity: Identity;
  status: Status;
  sessions: {
    changed: LiveSession[];
    removed: string[];
    ended_count: number;
    silent_nodes: string[];
  } | null;
  approval_ids: string[] | null;
}

interface NamedValue {
  name: string;
  value: string;
}

interface Approval {
  id: string;
  session_id: string | null;
  run_id: string | null;
  method: string;
  url: string;
  body: string;
  body_base64?: string;
  query: NamedValue[];
  form: NamedValue[];
  json: NamedValue[];
  headers: NamedValue[];
  rule: string;
  detail: string;
  expires_at: string;
}

interface ReachedHost {
  host: string;
  port: number;
  first_reached_at: string;
}

interface UsageSamples {
  t_ms: number[];
  cpu_ms: (number | null)[];
  memory_kb: (number | null)[];
  sent_bytes: number[];
  received_bytes: number[];
}

interface FileEntry {
  path: string;
  size: number;
}

interface AuditRecord {
  type: string;
  time: string;
  tenant: string;
  actor: string;
  hash: string;
  has_payload: boolean;
  session_id?: string;
  usage?: UsageSamples;
  [field: string]: unknown;
}

interface Verification {
  ok: boolean;
  records: number;
  chains: { tenant: string; node: string; first: number; last: number; head: string }[];
  broken: { hash: string | null; detail: string } | null;
}

interface Profile {
  name: string;
  version: number;
  saved_at: string;
  session_id: string | null;
  size: number;
}

interface ApiKey {
  id: string;
  tenant: string;
  name: string;
  scopes: string[];
  created_at: string;
  expires_at: string | null;
  revoked_at: string | null;
}

/** What each view is given. */
interface ViewContext {
  api: import("./api.js").Api;
  updates: import("./updates.js").Updates;
  identity: Identity;
  /** Aborted when the person leaves the view. */
  signal: AbortSignal;
  /** The id in the view's address, if it has one. */
  id: string;
  setTitle(title: string): void;
}

interface View {
  element: HTMLElement;
  /** Loads the results for the address's query, at first and whenever only that changes. */
  showQuery?(query: URLSearchParams): Promise<void>;
}
