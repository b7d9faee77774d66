DELETE FROM extensions
WHERE tenant = $1 AND id = $2;
