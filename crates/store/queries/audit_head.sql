SELECT
    seq,
    hash
FROM audit
WHERE tenant = $1 AND node = $2
ORDER BY seq DESC
LIMIT 1;
