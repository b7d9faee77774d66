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
WHERE tenant = ?1 AND id = ?2;
