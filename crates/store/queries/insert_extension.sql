INSERT INTO extensions (id, tenant, file_name, created_at, bytes, sealed)
SELECT
    $1 AS id,
    $2 AS tenant,
    $3 AS file_name,
    $4 AS created_at,
    $5 AS bytes,
    $6 AS sealed
WHERE (
    SELECT count(*) < $7 AND coalesce(sum(extensions.bytes), 0) + $5 <= $8
    FROM extensions
    WHERE extensions.tenant = $2
);
