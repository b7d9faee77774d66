SELECT
    host,
    port,
    first_reached_at
FROM reached_hosts
WHERE session_id = $1
ORDER BY first_reached_at, host, port;
