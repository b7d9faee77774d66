INSERT INTO profiles (
    tenant, profile_name, revision, node, saved_at, session_id, bytes, sealed
)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);
