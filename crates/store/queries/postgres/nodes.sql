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
ORDER BY node;
