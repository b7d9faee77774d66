-- One that has been replaced meanwhile is left alone.
UPDATE secrets
SET sealed = $4
WHERE tenant = $1 AND secret_name = $2 AND sealed = $3;
