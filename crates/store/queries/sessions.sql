SELECT
    seq,
    id,
    created_at,
    facts,
    is_paused,
    ended_at,
    end_reason,
    end_detail
FROM sessions
WHERE
    tenant = ?1
    AND seq < ?2
    AND (?3 IS NULL OR (ended_at IS NOT NULL) = ?3)
    AND (?5 IS NULL OR is_paused = ?5)
ORDER BY seq DESC
LIMIT ?4;
