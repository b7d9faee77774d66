WITH sizes AS (
    SELECT bytes FROM profiles
    WHERE tenant = $1
    UNION ALL
    SELECT bytes FROM checkpoints
    WHERE tenant = $1
)

SELECT
    cast(count(*) AS BIGINT) AS entries,
    cast(coalesce(sum(bytes), 0) AS BIGINT) AS bytes
FROM sizes;
