INSERT INTO audit (record)
VALUES ($1)
RETURNING id;
