SELECT
    tenant,
    node,
    max(id) AS last_id
FROM audit
GROUP BY tenant, node;
