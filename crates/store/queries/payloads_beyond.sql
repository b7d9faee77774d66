WITH newest_first AS (
    SELECT
        payloads.id,
        sum(length(payloads.sealed)) OVER (ORDER BY payloads.id DESC) AS total
    FROM audit
    INNER JOIN payloads ON audit.id = payloads.id
    WHERE audit.tenant = $1
)

SELECT id FROM newest_first
WHERE total > $2;
