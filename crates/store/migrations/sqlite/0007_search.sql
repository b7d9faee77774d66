-- The linter cannot parse triggers, generated columns or partial indexes.
-- noqa: disable=PRS,L003

-- What a search for sessions looks in: the id, and a line KEY=VALUE for each entry of the metadata.
-- Only ASCII letters are in lower case. A NUL would end the text, so it is read as U+FFFD.
CREATE VIEW session_search_texts AS
SELECT
    seq,
    lower(id || coalesce((
        SELECT group_concat(char(10) || entry.key || '=' || CASE
            WHEN entry.type IN ('true', 'false', 'null') THEN entry.type
            ELSE entry.value
        END, '')
        FROM json_each(replace(sessions.facts, '\u0000', '\ufffd'), '$.metadata') AS entry
    ), '')) AS search_text
FROM sessions;

ALTER TABLE sessions ADD COLUMN search_text TEXT;

UPDATE sessions SET search_text = (
    SELECT session_search_texts.search_text FROM session_search_texts
    WHERE session_search_texts.seq = sessions.seq
);

-- A generated column cannot have a subquery.
CREATE TRIGGER fill_search_text AFTER INSERT ON sessions
BEGIN
    UPDATE sessions
    SET search_text = (SELECT search_text FROM session_search_texts WHERE seq = new.seq)
    WHERE seq = new.seq;
END;

-- This index has every column that a list filters by, so only the rows that match are read.
DROP INDEX sessions_by_tenant;
CREATE INDEX sessions_by_tenant
ON sessions (tenant, seq, created_at, ended_at, end_reason, is_paused, search_text);

-- The destinations that each session has connected to.
CREATE TABLE reached_hosts (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    host TEXT NOT NULL, -- noqa: L029
    port INTEGER NOT NULL,
    first_reached_at INTEGER NOT NULL,
    PRIMARY KEY (session_id, host, port)
);

CREATE INDEX audit_by_host ON audit (json_extract(record, '$.host'))
WHERE kind IN ('network_denied', 'secret_used');

CREATE INDEX audit_by_secret ON audit (json_extract(record, '$.name'))
WHERE kind IN ('secret_deleted', 'secret_stored', 'secret_used');
