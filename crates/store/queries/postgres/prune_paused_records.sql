DELETE FROM sleepers
WHERE
    stored_at < now() - $1 * INTERVAL '1 millisecond'
    AND starts_with(id, 'krn_')
    AND node NOT IN (SELECT nodes.node FROM nodes);
