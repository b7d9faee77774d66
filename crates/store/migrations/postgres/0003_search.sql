-- SQLite's migration of the same name explains this one.

CREATE FUNCTION search_text_of(id TEXT, facts TEXT) RETURNS TEXT
LANGUAGE sql IMMUTABLE AS $$
    SELECT lower(
        concat(id, string_agg(concat(chr(10), key, '=', coalesce(value, 'null')), '')) COLLATE "C"
    )
    FROM json_each_text(replace(facts, '\u0000', '\ufffd')::JSON -> 'metadata')
$$;

-- The database fills this in, so the sessions of an older node that still runs are found too.
-- The linter cannot parse a collation here.
ALTER TABLE sessions
ADD COLUMN search_text TEXT COLLATE "C" -- noqa: PRS
GENERATED ALWAYS AS (search_text_of(id, facts)) STORED;

CREATE TABLE reached_hosts (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    host TEXT NOT NULL,
    port BIGINT NOT NULL,
    first_reached_at BIGINT NOT NULL,
    PRIMARY KEY (session_id, host, port)
);

CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE ON reached_hosts
FOR EACH STATEMENT EXECUTE FUNCTION fence();

-- These index expressions, because a new column would rewrite the whole log.
CREATE INDEX audit_by_host ON audit (field_of(record, 'host'), id)
WHERE kind IN ('network_denied', 'secret_used');

CREATE INDEX audit_by_secret ON audit (field_of(record, 'name'), id)
WHERE kind IN ('secret_deleted', 'secret_stored', 'secret_used');
