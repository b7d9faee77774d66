// What each scope of a key allows.

/** @type {Record<string, string>} */
export const SCOPES = {
  sessions: "Create, watch and drive sessions",
  cdp: "Connect to sessions over CDP",
  exec: "Run code, use kernels and call tools",
  approve: "See and answer requests that wait for approval",
  tools: "Declare and delete tools",
  secrets: "Store and delete secrets",
  profiles: "Import, export and delete profiles",
  audit: "Read and verify the audit log",
  audit_payloads: "Read audit payloads, and replay",
  audit_erase: "Erase audit payloads",
  metrics: "Read the whole server's metrics",
};

/** The scopes that the server gives a new key by default. */
export const DEFAULT_SCOPES = ["sessions", "cdp", "exec"];
