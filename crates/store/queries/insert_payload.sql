INSERT INTO payloads (id, sealed)
VALUES ($1, $2);
