-- Copies the only session many times over, each copy with metadata of a usual size.
WITH RECURSIVE counter (n) AS (
    SELECT 1
    UNION ALL
    SELECT n + 1 FROM counter
    WHERE n < @count
)

INSERT INTO sessions (id, tenant, node, created_at, facts, ended_at, end_reason, end_detail)
SELECT
    'ses_' || lower(hex(randomblob(10))) AS id,
    tenant,
    node,
    created_at + n AS created_at,
    json_set(facts, '$.metadata', json_object(
        'name', printf('Checkout %06d', n),
        'team', printf('team-%d', n % 20),
        'ticket', lower(hex(randomblob(8)))
    )) AS facts,
    ended_at + n AS ended_at,
    end_reason,
    end_detail
FROM counter CROSS JOIN (SELECT * FROM sessions LIMIT 1);
