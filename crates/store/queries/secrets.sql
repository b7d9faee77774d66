SELECT
    tenant,
    secret_name,
    binding,
    sealed
FROM secrets
WHERE $1 IS NULL OR tenant = $1;
