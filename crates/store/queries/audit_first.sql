SELECT min(seq) FROM audit
WHERE tenant = $1 AND node = $2;
