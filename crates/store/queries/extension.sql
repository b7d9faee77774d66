SELECT
    id,
    file_name,
    created_at,
    sealed
FROM extensions
WHERE tenant = $1 AND id = $2;
