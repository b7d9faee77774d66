SELECT
    id,
    tenant,
    sealed
FROM sleepers
WHERE $1 IS NULL OR node = $1;
