SELECT seq FROM audit
WHERE tenant = $1 AND node = $2 AND happened_at >= $3
ORDER BY seq
LIMIT 1;
