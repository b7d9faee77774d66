-- The conditions and the order are added to this.
SELECT
    audit.id,
    audit.tenant,
    audit.node,
    audit.hash,
    audit.record,
    payloads.id IS NOT NULL AS has_payload
FROM audit
LEFT JOIN payloads ON audit.id = payloads.id
