SELECT
    key_sha256,
    description
FROM api_keys
WHERE $1 IS NULL OR tenant = $1;
