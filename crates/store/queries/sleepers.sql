SELECT
    id,
    tenant,
    sealed
FROM sleepers;
