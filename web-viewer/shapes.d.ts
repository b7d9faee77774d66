// A session's event, which both the viewer and the console show. docs/api.md describes each type.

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
  note?: string;
  path?: string;
  addresses?: string[];
  name?: string;
  version?: number;
  handed_back?: boolean;
  success?: boolean;
  checkpoint_id?: string;
  end_reason?: string;
  request?: string;
  method?: string;
  url?: string;
  state?: string;
}
