SELECT DISTINCT
    tenant,
    node
FROM audit;
