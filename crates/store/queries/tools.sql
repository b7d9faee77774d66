SELECT
    tenant,
    declaration
FROM tools
WHERE $1 IS NULL OR tenant = $1;
