SELECT
    seq,
    id,
    created_at,
    facts,
    ended_at,
    end_reason,
    end_detail
FROM sessions
WHERE tenant = ?1 AND seq < ?2 AND (?3 IS NULL OR (ended_at IS NOT NULL) = ?3)
ORDER BY seq DESC
LIMIT ?4;
