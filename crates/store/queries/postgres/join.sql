INSERT INTO nodes (
    node, tag, boot, folder, address, isolation_name, software, key_check, places, expires_at
)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, now() + $10 * INTERVAL '1 millisecond')
ON CONFLICT DO NOTHING;
