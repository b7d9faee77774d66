-- It steps through the index from each chain's last record to the next chain's.
WITH RECURSIVE chains AS (
    SELECT * FROM (
        SELECT
            tenant,
            node,
            id
        FROM audit
        ORDER BY tenant DESC, node DESC, seq DESC
        LIMIT 1
    ) AS first_found
    UNION ALL
    SELECT next_found.* FROM chains
    CROSS JOIN LATERAL (
        SELECT
            audit.tenant,
            audit.node,
            audit.id
        FROM audit
        WHERE (audit.tenant, audit.node) < (chains.tenant, chains.node)
        ORDER BY audit.tenant DESC, audit.node DESC, audit.seq DESC
        LIMIT 1
    ) AS next_found
)

SELECT
    tenant,
    node,
    id AS last_id
FROM chains;
