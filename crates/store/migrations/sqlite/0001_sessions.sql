-- Times are milliseconds since the Unix epoch.

CREATE TABLE sessions (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    node TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- JSON: everything that is fixed when the session starts.
    facts TEXT NOT NULL,
    ended_at INTEGER,
    end_reason TEXT,
    end_detail TEXT
);

CREATE INDEX sessions_by_tenant ON sessions (tenant, seq);
CREATE INDEX sessions_by_end ON sessions (ended_at);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    tenant TEXT NOT NULL,
    node TEXT NOT NULL,
    happened_at INTEGER NOT NULL,
    -- JSON: the event's type and its fields.
    body TEXT NOT NULL
);

CREATE INDEX events_by_session ON events (session_id, seq);
