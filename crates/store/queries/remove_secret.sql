DELETE FROM secrets
WHERE tenant = $1 AND secret_name = $2;
