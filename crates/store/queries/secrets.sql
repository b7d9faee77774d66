SELECT
    tenant,
    secret_name,
    binding,
    sealed
FROM secrets;
