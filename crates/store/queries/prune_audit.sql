DELETE FROM audit
WHERE id IN (
    SELECT id FROM audit
    WHERE tenant = $1 AND node = $2 AND seq <= $3
    ORDER BY seq
    LIMIT 100
);
