-- One that is paused on its node's disk waits for that node, until its lifetime is over.
SELECT
    sessions.id,
    sessions.tenant,
    sessions.node
FROM sessions
LEFT JOIN nodes ON sessions.node = nodes.node
LEFT JOIN sleepers ON sessions.id = sleepers.id
WHERE
    sessions.ended_at IS NULL
    AND nodes.node IS NULL
    AND (sleepers.id IS NULL OR field_of(sessions.facts, 'expires_at')::TIMESTAMPTZ < now());
