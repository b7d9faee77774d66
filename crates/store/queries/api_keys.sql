SELECT
    key_sha256,
    description
FROM api_keys;
