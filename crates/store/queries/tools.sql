SELECT
    tenant,
    declaration
FROM tools;
