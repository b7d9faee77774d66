INSERT INTO sessions (id, tenant, node, created_at, facts)
VALUES ($1, $2, $3, $4, $5);
