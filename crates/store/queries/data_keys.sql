SELECT
    id,
    sealed
FROM data_keys;
