SELECT
    tenant,
    revision
FROM changes
WHERE revision > $1
ORDER BY revision;
