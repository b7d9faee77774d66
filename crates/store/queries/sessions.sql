SELECT
    seq,
    id,
    created_at,
    facts,
    is_paused,
    ended_at,
    end_reason,
    end_detail,
    EXISTS(
        SELECT blobs.object_key FROM blobs
        WHERE blobs.owner_id = sessions.id AND blobs.kind = 'recording'
    ) AS has_recording
FROM sessions
WHERE
    tenant = $1
    AND seq < $2
    AND ($3 IS NULL OR (ended_at IS NOT NULL) = $3)
    AND ($5 IS NULL OR is_paused = $5)
ORDER BY seq DESC
LIMIT $4;
