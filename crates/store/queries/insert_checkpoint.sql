INSERT INTO checkpoints (
    id, tenant, node, session_id, title, created_at, bytes, sealed
)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);
