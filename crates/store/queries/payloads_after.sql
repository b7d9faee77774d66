SELECT
    coalesce(max(audit.id), $2) AS last_id,
    coalesce(sum(length(payloads.sealed)), 0) AS total
FROM audit
LEFT JOIN payloads ON audit.id = payloads.id
WHERE audit.tenant = $1 AND audit.id > $2;
