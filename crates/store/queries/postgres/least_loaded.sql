-- Chance keeps a crowd of requests from choosing the same one.
SELECT
    node,
    tag,
    boot,
    address,
    isolation_name,
    software,
    key_check,
    places,
    places_used,
    is_open,
    expires_at < now() AS is_late
FROM nodes
WHERE
    is_open
    AND boot != $1
    AND isolation_name != coalesce($2, '')
    AND renewed_at > now() - $4 * INTERVAL '1 millisecond'
ORDER BY greatest(places - places_used, 0) * random() DESC, random() ASC
LIMIT $3;
